// SPDX-License-Identifier: MIT
/*
 * Soft-dirty bits. Clearing them is a step of its own, and write-protects the whole process: a
 * write between the reading and the clearing is lost, and untracked memory takes faults too.
 *
 * Anybody may clear the bits: a second barrier, or a checkpointer. A witness page, written after
 * each of our own clearings, tells.
 */
#include "barrier/backend.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define ENTRY_SOFT_DIRTY (UINT64_C(1) << 55)

/* Not /proc/self, which shows no memory once the main thread has ended. */
static const char pagemap_path[] = "/proc/thread-self/pagemap";
static const char clear_refs_path[] = "/proc/thread-self/clear_refs";

enum { PAGEMAP, CLEAR_REFS }; /* in barrier->files */

struct softdirty {
	/* Shared, so that it merges with no new mapping, which would mark it all as dirty. */
	volatile char *witness;
	uint64_t entries[4096];
};

static int softdirty_open_files(pgc_barrier *barrier)
{
	if (barrier_open_file(&barrier->files[PAGEMAP], pagemap_path, O_RDONLY))
		return -1;
	return barrier_open_file(&barrier->files[CLEAR_REFS], clear_refs_path, O_WRONLY);
}

static int read_entries(pgc_barrier *barrier, uintptr_t address, size_t count)
{
	struct softdirty *state = barrier->state;
	size_t size = count * sizeof(uint64_t);
	off_t offset = (address >> OS_PAGE_SHIFT) * sizeof(uint64_t);

	barrier->counters.kernel_calls++;
	if (pread(barrier->files[PAGEMAP].number, state->entries, size, offset) == (ssize_t)size)
		return 0;
	return fail(EIO, "%s cannot be read", pagemap_path);
}

static int ask_to_clear(pgc_barrier *barrier)
{
	if (softdirty_open_files(barrier))
		return -1;
	if (write(barrier->files[CLEAR_REFS].number, "4", 1) != 1)
		return barrier_refused(clear_refs_path);
	return 0;
}

static int clear_bits(pgc_barrier *barrier)
{
	struct softdirty *state = barrier->state;
	int result = ask_to_clear(barrier);

	/* Unlike pagemap, that file serves only while the thread that opened it lives. */
	if (result && errno == ESRCH) {
		descriptor_close(&barrier->files[CLEAR_REFS]);
		result = ask_to_clear(barrier);
	}
	barrier->counters.kernel_calls++;
	*state->witness = 1;
	return result;
}

static int softdirty_harvest(pgc_barrier *barrier, struct range range, uint64_t *cards, bool rearm)
{
	struct softdirty *state = barrier->state;

	(void)rearm;
	while (range.start < range.end) {
		size_t first = barrier_page(barrier, range.start);
		size_t count =
			min_size(range_size(range) >> OS_PAGE_SHIFT, ARRAY_SIZE(state->entries));

		if (read_entries(barrier, range.start, count))
			return -1;
		for (size_t i = 0; i < count; i++)
			if (state->entries[i] & ENTRY_SOFT_DIRTY) {
				bitmap_set(cards, first + i);
				barrier->counters.faults++;
			}
		range.start += count << OS_PAGE_SHIFT;
	}
	return 0;
}

/* The witness is read last, so that it also tells of a clearing in the middle of the harvest. */
static int softdirty_harvest_end(pgc_barrier *barrier, unsigned int flags)
{
	struct softdirty *state = barrier->state;

	if (read_entries(barrier, (uintptr_t)state->witness, 1))
		return -1;
	if (!(state->entries[0] & ENTRY_SOFT_DIRTY))
		return fail(ENOTSUP, "a written page is not soft-dirty: the kernel lacks "
				     "CONFIG_MEM_SOFT_DIRTY, or someone else cleared the bits");
	return flags & PGC_HARVEST_PAUSE ? 0 : clear_bits(barrier);
}

static int softdirty_open(pgc_barrier *barrier)
{
	struct softdirty *state = barrier->state;
	void *page =
		mmap(NULL, OS_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return barrier_refused("mmap");
	state->witness = barrier_own(barrier, page, OS_PAGE_SIZE);
	*state->witness = 1;
	return softdirty_open_files(barrier);
}

const struct pgc_backend softdirty_backend = {
	.name = "softdirty",
	.state_size = sizeof(struct softdirty),
	.capabilities = PGC_BARRIER_SELECTIVE | PGC_BARRIER_PLAIN_STORES | PGC_BARRIER_SYSTEM_CALLS,
	.open = softdirty_open,
	.harvest_begin = softdirty_open_files,
	.harvest = softdirty_harvest,
	.harvest_end = softdirty_harvest_end,
	.resume = clear_bits,
	.open_files = softdirty_open_files,
	.recover = clear_bits,
	.fork_child = barrier_close_files,
};
