// SPDX-License-Identifier: MIT
/* Cards and caches of root ranges and static data: what they spare, and every way past them. */
#include "support/chain.h"
#include "support/child.h"
#include "support/marks.h"
#include "support/steps.h"

#include <pagegc/roots.h>

#include "barrier/page_watch.h"
#include "heap/heap.h"
#include "heap/model.h"
#include "os/peek.h"
#include "os/system_call.h"
#include "roots/cache.h"
#include "roots/root_cards.h"
#include "thread/world.h"

#include <fcntl.h>
#include <liburing.h>
#include <linux/userfaultfd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OPTIONS "young-size=1m,workers=2"
#define SIZE (5 * MIB)
#define CHUNK OS_HUGE_PAGE_SIZE

enum { SLOTS = SIZE / sizeof(void *), PAGE_SLOTS = OS_PAGE_SIZE / sizeof(void *) };
enum { PAGES = SLOTS / PAGE_SLOTS, SAMPLES = 64 };

static uint64_t *volatile static_table[SLOTS];
static uint64_t seed = 1;

static size_t draw(size_t limit)
{
	seed = seed * 6364136223846793005 + 1442695040888963407;
	return (seed >> 33) % limit;
}

static bool has_cards(void)
{
	return page_watch_is_possible(heap.barrier);
}

static uint64_t *new_number(uint64_t value)
{
	uint64_t *number = pgc_new_bytes(2 * sizeof(*number));

	CHECK(number);
	*number = value;
	return number;
}

/* What was lost is then overwritten. */
static no_inline void collect(void (*collection)(void))
{
	scrub_stack();
	collection();
	for (int i = 0; i < 4000; i++)
		new_number(UINT64_MAX);
}

/* Long enough for new ranges to get cards, and for a short rest to end. */
static void settle(void)
{
	for (int i = 0; i < 10; i++)
		pgc_collect_young();
}

static void count_pages_read(const volatile void *start, size_t size)
{
	root_cards_probe =
		(struct root_cards_probe){ { (uintptr_t)start, (uintptr_t)start + size }, 0 };
}

static size_t pages_read_next(const void *table)
{
	count_pages_read(table, SIZE);
	collect(pgc_collect_young);
	return root_cards_probe.pages_read;
}

/* A few pages at the edge of a chunk would get no cards. */
static void *aligned_place(void)
{
	void *place = os_map_aligned(3 * CHUNK, CHUNK);

	CHECK(place);
	return place;
}

static void *map(void *at, int flags, int file)
{
	void *memory = mmap(at ?: aligned_place(), SIZE, PROT_READ | PROT_WRITE, flags | MAP_FIXED,
			    file, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static uint64_t **watched(void *memory)
{
	CHECK(pgc_roots_add(memory, SIZE) == 0);
	settle();
	return memory;
}

static uint64_t **new_table(void)
{
	return watched(map(NULL, MAP_PRIVATE | MAP_ANONYMOUS, -1));
}

static size_t sample(size_t i)
{
	return i * (SLOTS / SAMPLES) + i;
}

static no_inline void store_samples(uint64_t **table, uint64_t base)
{
	for (size_t i = 0; i < SAMPLES; i++)
		table[sample(i)] = new_number(base + i);
}

static no_inline void check_samples(uint64_t **table, uint64_t base)
{
	for (size_t i = 0; i < SAMPLES; i++)
		CHECK(*table[sample(i)] == base + i);
}

/* A pinned object stays young for some collections, though its root does not change again. */
static void expect_samples_kept(uint64_t **table, uint64_t base)
{
	for (int i = 0; i < 6; i++) {
		collect(i == 3 ? pgc_collect : pgc_collect_young);
		check_samples(table, base);
	}
	collect(pgc_collect_concurrently);
	check_samples(table, base);
}

static void expect_pages_read(size_t count)
{
	collect(pgc_collect_young);
	collect(pgc_collect);
	CHECK(root_cards_probe.pages_read == (has_cards() ? count : 0));
}

static void only_written_pages_are_read(void)
{
	enum { SMALL_RANGES = 20000, SPACING = 8 };
	uint64_t *volatile *statics = (void *)align_up((uintptr_t)static_table, CHUNK);
	uint64_t **table = new_table(), **small = aligned_place();

	for (size_t i = 0; i < SMALL_RANGES; i++)
		CHECK(pgc_roots_add(small + i * SPACING, 3 * sizeof(void *)) == 0);
	settle();
	/* A cycle's pause may come at any time, so the count begins before each store. */
	count_pages_read(table, SIZE);
	store_samples(table, 100);
	expect_pages_read(SAMPLES);
	count_pages_read(statics, CHUNK);
	statics[77777] = new_number(7);
	expect_pages_read(1);
	count_pages_read(small, CHUNK);
	small[7777 * SPACING] = new_number(8);
	expect_pages_read(1);
	expect_samples_kept(table, 100);
	CHECK(*statics[77777] == 7 && *small[7777 * SPACING] == 8);
}

static void busy_pages_rest_and_come_back(void)
{
	uint64_t **table = new_table();

	for (uint64_t round = 0; round < 12; round++) {
		memset(table, 0, SIZE);
		store_samples(table, round);
		collect(pgc_collect_young);
		check_samples(table, round);
	}
	for (int i = 0; i < 256; i++)
		pgc_collect_young();
	CHECK(pages_read_next(table) == 0);
	expect_samples_kept(table, 11);
}

static no_inline void store_ends(char **table, size_t step)
{
	for (size_t slot = 0; slot < SLOTS / 4; slot += step) {
		table[slot] = (char *)new_number(slot) + 2 * sizeof(uint64_t);
		table[slot] += (uintptr_t)(slot % 2 * 0xfff8) << 48;
		new_number(UINT64_MAX);
	}
}

/* Dense pages are sifted by the workers, and visited in batches. */
static void crowds_hold_by_ends_and_with_tags(void)
{
	char **table = (char **)new_table();

	for (size_t step = 1; step < 5000; step = 7 * step + 2) {
		store_ends(table, step);
		collect(pgc_collect_young);
		collect(step % 2 ? pgc_collect : pgc_collect_concurrently);
		for (size_t slot = 0; slot < SLOTS / 4; slot++)
			CHECK(((uint64_t *)address_of((uintptr_t)table[slot]))[-2] == slot);
	}
}

/* A pinned object would stay young, so they are old before they get their roots. */
static no_inline void store_old_samples(uint64_t **table, uint64_t **others, size_t count)
{
	for (size_t i = 0; i < count; i++)
		others[i] = new_number(i / (count / SAMPLES));
	pgc_collect();
	for (size_t i = 0; i < SAMPLES; i++)
		table[sample(i)] = others[i * (count / SAMPLES) + 1];
}

/* Mixed collections and relocation then empty their regions, and must be told of every pin. */
static void unchanged_roots_pin_old_objects(void)
{
	enum { OTHERS = 4096 * SAMPLES };
	uint64_t **table = new_table(), **others = pgc_new_pointers(OTHERS);

	store_old_samples(table, others, OTHERS);
	settle();
	for (size_t i = 0; i < OTHERS; i++)
		if (i % 4)
			others[i] = NULL;
	collect(pgc_collect_concurrently);
	for (int i = 0; i < 2 * OTHERS; i++)
		new_number(UINT64_MAX);
	for (size_t i = 0; i < SAMPLES; i++) {
		HOLD_HEAP_LOCK;
		CHECK(object_model->around((uintptr_t)table[sample(i)]));
	}
	check_samples(table, 0);
	PGC_KEEP_ALIVE(others);
}

enum { FILLERS = 29 * KIB, FILLERS_PER_PIN = 64 };

static no_inline void fill_heap_and_pin(uint64_t **table, uint64_t **fillers)
{
	for (size_t i = 0; i < FILLERS; i++) {
		CHECK((fillers[i] = pgc_new_bytes(1000)));
		*fillers[i] = i;
	}
	pgc_collect();
	for (size_t i = 0; i < FILLERS; i += FILLERS_PER_PIN)
		table[i] = fillers[i];
}

static size_t count_young_pins(uint64_t **table)
{
	size_t count = 0;

	for (size_t i = 0; i < FILLERS; i += FILLERS_PER_PIN)
		count += object_model->is_young((uintptr_t)table[i]);
	return count;
}

/* With too few free regions, a full collection makes eden of old ones, around their pins. */
static void old_objects_turn_young_again(void)
{
	uint64_t **table = new_table(), **fillers = pgc_new_pointers(FILLERS);

	fill_heap_and_pin(table, fillers);
	for (size_t i = 0; i < FILLERS; i++)
		fillers[i] = NULL;
	collect(pgc_collect);
	for (int i = 0; i < 20; i++)
		pgc_collect_young();

	const size_t young = count_young_pins(table);

	collect(pgc_collect);
	CHECK(count_young_pins(table) > young);
	for (size_t i = 0; i < 4 * FILLERS; i++)
		memset(pgc_new_bytes(1000), 0xdd, 1000);
	for (size_t i = 0; i < FILLERS; i += FILLERS_PER_PIN)
		CHECK(*table[i] == i);
}

enum { RANGES = 3000, LONG_RANGES = 6 };

/* A slot holds its own number for as long as some range covers it. */
static struct {
	uint64_t **slots;
	uint16_t *covers;
	struct range ranges[RANGES]; /* of slots */
} model;

static void toggle_range(size_t index)
{
	struct range *range = &model.ranges[index];

	if (range->end) {
		for (size_t slot = range->start; slot < range->end; slot++)
			if (!--model.covers[slot] && model.slots[slot])
				model.slots[slot] = NULL;
		CHECK(pgc_roots_remove(model.slots + range->start) == 0);
		*range = (struct range){ 0 };
		return;
	}

	size_t count = 1 + draw(index < LONG_RANGES ? SLOTS / 2 : index % 8 ? 8 : 2 * PAGE_SLOTS);
	size_t start = draw(SLOTS - count);

	if (pgc_roots_add(model.slots + start, count * sizeof(void *) + draw(8)) != 0)
		return;
	*range = (struct range){ start, start + count };
	for (size_t slot = start; slot < start + count; slot++)
		model.covers[slot]++;
}

static no_inline void store_into(struct range range, size_t most)
{
	size_t start = range.start + (range.end ? draw(range_size(range)) : 0);

	for (size_t slot = start; slot < min_size(range.end, start + most); slot++)
		model.slots[slot] = new_number(slot);
}

static void ranges_come_and_go(void)
{
	model.slots = map(NULL, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	model.covers = calloc(SLOTS, sizeof(*model.covers));
	for (size_t i = 0; i < RANGES; i++)
		toggle_range(i);
	for (int round = 0; round < (in_guest() ? 20 : 80); round++) {
		for (int i = 0; i < 10; i++) {
			toggle_range(draw(round % 16 ? RANGES : 3 * LONG_RANGES));
			store_into(model.ranges[draw(RANGES)], 2);
		}
		store_into(model.ranges[draw(LONG_RANGES)], 200);
		collect(draw(8) ? pgc_collect_young :
			draw(2) ? pgc_collect :
				  pgc_collect_concurrently);
		for (size_t slot = 0; slot < SLOTS; slot++)
			CHECK(!model.slots[slot] || *model.slots[slot] == slot);
	}
}

static no_inline void send_samples(int to)
{
	for (size_t i = 0; i < SAMPLES; i++) {
		uint64_t *number = new_number(i);

		CHECK(pwrite(to, &number, sizeof(number), sample(i) * sizeof(number)) > 0);
	}
}

static int new_file(void)
{
	int file = memfd_create("roots", 0);

	CHECK(file >= 0 && ftruncate(file, SIZE) == 0);
	return file;
}

static void the_kernel_stores(void)
{
	uint64_t **table = new_table();
	int file = new_file();

	send_samples(file);
	for (size_t i = 0; i < SAMPLES; i++)
		CHECK(pread(file, table + sample(i), sizeof(void *), sample(i) * sizeof(void *)) >
		      0);
	expect_samples_kept(table, 0);
}

static void files_change_behind_their_mappings(void)
{
	for (int flags = MAP_SHARED; flags <= MAP_PRIVATE; flags++) {
		int file = new_file();
		uint64_t **table = watched(map(NULL, flags, file));

		send_samples(file);
		expect_samples_kept(table, 0);
	}
}

static void the_mapping_is_replaced(void)
{
	uint64_t **table = new_table();
	int file = new_file();

	CHECK(madvise(table, SIZE, MADV_DONTNEED) == 0);
	pgc_collect_young();
	store_samples(table, 100);
	expect_samples_kept(table, 100);
	store_samples(map(table, MAP_PRIVATE | MAP_ANONYMOUS, -1), 200);
	expect_samples_kept(table, 200);
	settle();
	map(table, MAP_SHARED, file);
	settle();
	settle();
	send_samples(file);
	expect_samples_kept(table, 0);
}

static void a_child_has_cards_of_its_own(void)
{
	uint64_t **table = new_table();

	store_samples(table, 100);

	pid_t child = fork();

	if (!child) {
		expect_samples_kept(table, 100);
		settle();
		store_samples(table, 200);
		expect_samples_kept(table, 200);
		CHECK(pgc_roots_remove(table) == 0);
		_exit(0);
	}
	await_child(child);
	expect_samples_kept(table, 100);
}

static void descriptors_are_closed(void)
{
	uint64_t **table = new_table();

	CHECK(close_range(3, ~0U, 0) == 0);
	store_samples(table, 100);
	expect_samples_kept(table, 100);
	settle();
	store_samples(table, 200);
	expect_samples_kept(table, 200);
	CHECK(pages_read_next(table) == 0);
}

static int new_ring(struct io_uring_params *parameters)
{
	/* As liburing does, past the interposer. */
	return os_system_call(SYS_io_uring_setup, 1, (long)parameters, 0, 0, 0, 0);
}

static void pin_a_page(void)
{
	uint64_t **table = new_table();
	int ring = new_ring(&(struct io_uring_params){ 0 });

	if (!has_cards() || syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS,
				    &(struct iovec){ table + SLOTS / 2, OS_PAGE_SIZE }, 1) != 0)
		return;
	for (int i = 0; i < 20; i++)
		CHECK(pages_read_next(table) >= PAGES);
}

/* Some kernels do not count the pins of a privileged process. */
static void pinned_pages_are_always_read(void **state)
{
	(void)state;
	expect_success_without_privilege(OPTIONS, pin_a_page);
}

static no_inline void read_fixed(struct io_uring *ring, int file, uint64_t **slot, size_t i)
{
	struct io_uring_cqe *completion;

	io_uring_prep_read_fixed(io_uring_get_sqe(ring), file, slot, sizeof(*slot),
				 sample(i) * sizeof(*slot), 0);
	CHECK(io_uring_submit(ring) == 1 && io_uring_wait_cqe(ring, &completion) == 0);
	CHECK(completion->res == sizeof(*slot));
	io_uring_cqe_seen(ring, completion);
}

static void a_ring_stores_through_pins(void)
{
	uint64_t **table = new_table();
	int file = new_file();
	struct io_uring ring;

	if (io_uring_queue_init(1, &ring, 0) != 0 ||
	    io_uring_register_buffers(&ring, &(struct iovec){ table, SIZE }, 1) != 0)
		return;
	settle();
	settle();
	send_samples(file);
	for (size_t i = 0; i < SAMPLES; i++)
		read_fixed(&ring, file, table + sample(i), i);
	expect_samples_kept(table, 0);
}

static void expect_no_cards_while_open(uint64_t **table, int descriptor)
{
	if (descriptor < 0 || !has_cards())
		return;
	/* As pinning does. */
	table[SLOTS / 2] = NULL;
	for (int i = 0; i < 5; i++)
		CHECK(pages_read_next(table) >= CHUNK / OS_PAGE_SIZE);
	close(descriptor);
	for (int i = 0; i < 256; i++)
		pgc_collect_young();
	CHECK(pages_read_next(table) == 0);
}

static void descriptors_that_pin_end_the_watch(void)
{
	uint64_t **table = new_table();

	expect_no_cards_while_open(table, open("/proc/self/exe", O_RDONLY | O_DIRECT));
	expect_no_cards_while_open(table, new_ring(&(struct io_uring_params){ 0 }));
}

static void so_does_asynchronous_io(void)
{
	uint64_t **table = new_table();

	syscall(SYS_io_setup, 1, &(unsigned long){ 0 });
	CHECK(!has_cards());
	store_samples(table, 100);
	expect_samples_kept(table, 100);
}

/* Its protection is of our kind, so a harvest would work, and take its bits. */
static void the_program_has_a_userfaultfd(void)
{
	enum { ASYNC_AND_UNPOPULATED = 1 << 15 | 1 << 13 };
	uint64_t **table = new_table();
	const struct uffdio_range pages = { (uintptr_t)table, SIZE };
	int faults = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);

	if (!has_cards())
		return;
	CHECK(ioctl(faults, UFFDIO_API,
		    &(struct uffdio_api){ .api = UFFD_API, .features = ASYNC_AND_UNPOPULATED }) ==
	      0);
	CHECK(ioctl(faults, UFFDIO_REGISTER,
		    &(struct uffdio_register){ pages, .mode = UFFDIO_REGISTER_MODE_WP }) == 0);
	store_samples(table, 100);
	CHECK(ioctl(faults, UFFDIO_WRITEPROTECT,
		    &(struct uffdio_writeprotect){ pages, UFFDIO_WRITEPROTECT_MODE_WP }) == 0);
	expect_samples_kept(table, 100);
}

static void check_bytes(const char *memory, size_t size)
{
	CHECK(memory != MAP_FAILED);
	for (size_t at = 0; at < size; at += OS_PAGE_SIZE)
		CHECK(memory[at] == (char)(at / OS_PAGE_SIZE % 251));
}

/* Its pieces are first written apart, so the kernel never joins them again. */
static char *split_mapping(void)
{
	char *memory = map(NULL, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	CHECK(pgc_roots_add(memory + MIB, 3 * MIB) == 0);
	settle();
	for (size_t at = 0; at < SIZE; at += OS_PAGE_SIZE)
		memory[at] = (char)(at / OS_PAGE_SIZE % 251);
	return memory;
}

static void remap_in_each_way(char *memory)
{
	char *place = aligned_place();

	CHECK(munmap(memory + SIZE, OS_PAGE_SIZE) == 0);
	CHECK(mremap(memory, SIZE, SIZE + OS_PAGE_SIZE, 0) == memory);
	CHECK(mremap(memory, SIZE, 2 * SIZE, 0) == MAP_FAILED && errno == ENOMEM);
	CHECK(pgc_roots_remove(memory + MIB) == 0);
	check_bytes(memory = mremap(memory, SIZE, 2 * SIZE, MREMAP_MAYMOVE), SIZE);
	CHECK(!memory[2 * SIZE - 1]);
	CHECK(syscall(SYS_mremap, memory, 2 * SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, place) ==
	      (long)place);
	check_bytes(place, SIZE);
	CHECK(!os_is_mapped(
		(struct range){ (uintptr_t)memory + SIZE, (uintptr_t)memory + SIZE + 1 }));
	CHECK(mprotect(place, MIB, PROT_READ) == 0);
	CHECK(mremap(place, SIZE, 2 * SIZE, MREMAP_MAYMOVE) == MAP_FAILED && errno == EFAULT);
	CHECK(mprotect(place, MIB, PROT_READ | PROT_WRITE) == 0);
	store_samples(watched(place), 100);
	expect_samples_kept((uint64_t **)place, 100);
}

static void the_program_keeps_its_mappings(void)
{
	char *memory = split_mapping();
	pid_t child = fork();

	remap_in_each_way(memory);
	if (!child)
		_exit(0);
	await_child(child);
}

static void realloc_follows_a_watch(void)
{
	uint64_t **table = watched(calloc(1, 2 * SIZE));

	table[SLOTS + 1] = (void *)1;
	CHECK(pgc_roots_remove(table) == 0);
	CHECK((table = realloc(table, 8 * SIZE)) && table[SLOTS + 1] == (void *)1);
	store_samples(watched(table), 100);
	expect_samples_kept(table, 100);
}

/* Its harvests would take the cards of the heap. */
static void a_range_lies_in_an_object(void)
{
	uint64_t **volatile array = pgc_new_pointers(SLOTS);

	watched(array);
	CHECK(!has_cards() || pages_read_next(array) >= PAGES / 2);
	store_samples(array, 100);
	expect_samples_kept(array, 100);
}

static uint64_t **shared_table;

/* Each thread has samples of its own, and moves the only pointer to another page. */
static void move_samples(unsigned int thread)
{
	static __thread size_t page[SAMPLES / 2];

	for (size_t i = 0; i < SAMPLES / 2; i++) {
		uint64_t *volatile *column = shared_table + 2 * i + thread;
		uint64_t *number = column[page[i] * PAGE_SLOTS];

		CHECK(*number == 2 * i + thread);
		column[page[i] * PAGE_SLOTS] = NULL;
		page[i] = (page[i] + 37 + i) % (PAGES / 40) * 40 % PAGES + i % 3;
		column[page[i] * PAGE_SLOTS] = page[i] % 7 ? number : new_number(*number);
		new_number(UINT64_MAX);
	}
}

static void threads_move_pointers(void)
{
	shared_table = new_table();
	for (size_t i = 0; i < SAMPLES; i++)
		shared_table[i] = new_number(i);
	collect_during(move_samples, 2, in_guest() ? 10 : 40);
}

static struct {
	struct root_visitor visitor;
	struct root_replay replay;
	uint64_t **table, began_in;
	size_t visits;
	uint64_t found; /* a bit for each sample */
} seen;

static void find_sample(struct root_visitor *visitor, struct range range)
{
	seen.visits++;
	for (size_t i = 0; i < SAMPLES && !visitor->is_inferring; i++)
		if ((uintptr_t)seen.table[sample(i)] == range.start + 1)
			seen.found |= UINT64_C(1) << i;
}

static void begin_replay(void)
{
	roots_scan(&(struct root_visitor){
		.bounds = heap_range(), .visit = find_sample, .leaves_cached = true });
	roots_replay_begin(&seen.replay, 0);
	seen.began_in = roots_epoch();
}

static void scan_changes(void)
{
	roots_scan(&(struct root_visitor){
		.bounds = heap_range(), .visit = find_sample, .since = seen.began_in });
}

static void a_replay_reads_what_has_no_cards(void)
{
	store_samples(seen.table = watched(map(NULL, MAP_SHARED, new_file())), 0);
	while_stopped(begin_replay);
	CHECK(!has_cards() || __builtin_popcountll(seen.found) < SAMPLES / 2);
	seen.visitor = (struct root_visitor){ .bounds = heap_range(), .visit = find_sample };
	while (!roots_replay(&seen.replay, &seen.visitor))
		pgc_collect_young();
	CHECK(seen.found == UINT64_MAX);
}

static void a_replay_and_the_changes_cover_all(void)
{
	enum { CROWD = 100 };
	uint64_t **table = seen.table = new_table();
	size_t slices = 1;

	/* Half of the pages are too full to be copied. */
	for (size_t i = 0; i < SAMPLES; i += 2)
		for (size_t j = 1; j <= CROWD; j++)
			table[sample(i) + j] = new_number(0);
	store_samples(table, 0);
	settle();
	while_stopped(begin_replay);
	CHECK(!has_cards() || seen.visits < SAMPLES / 2 * CROWD / 4);
	seen.visitor = (struct root_visitor){ .bounds = heap_range(), .visit = find_sample };
	for (; !roots_replay(&seen.replay, &seen.visitor); slices++) {
		size_t changed = draw(SAMPLES);

		table[sample(changed)] = new_number(changed);
		seen.found &= ~(UINT64_C(1) << changed);
		pgc_collect_young();
	}
	seen.visits = 0;
	while_stopped(scan_changes);
	CHECK(seen.found == UINT64_MAX);
	CHECK(!has_cards() || (slices > 2 && seen.visits < SAMPLES / 2 * CROWD / 2));
}

static void ignore_written(struct range pages, void *unused)
{
	(void)pages, (void)unused;
}

static int pipe_ends[2];

static void *receive(void *slot)
{
	CHECK(read(pipe_ends[0], slot, sizeof(void *)) == sizeof(void *));
	return NULL;
}

/* The page ends up protected with its card gone, as if the read had pinned it before. */
static void send_past_the_watch(void)
{
	const uintptr_t page = (uintptr_t)(seen.table + SLOTS / 2);

	CHECK(write(pipe_ends[1], seen.table, sizeof(void *)) == sizeof(void *));
	while (!READ_ONCE(seen.table[SLOTS / 2]))
		sleep_ms(1);
	page_watch_harvest(heap.barrier, (struct range){ page, page + OS_PAGE_SIZE },
			   ignore_written, NULL);
}

static void a_read_pins_its_buffer(void)
{
	uint64_t **table = seen.table = new_table();

	CHECK(pipe(pipe_ends) == 0);

	pthread_t thread = spawn(receive, table + SLOTS / 2);

	table[0] = new_number(7);
	sleep_ms(100);
	settle();
	if (!has_cards())
		return;
	while_stopped(send_past_the_watch);
	join(thread);
	count_pages_read(table, SIZE);
	expect_pages_read(1);
}

static void drop_cards(void)
{
	uint64_t **table = new_table();

	if (!has_cards())
		abort();
	store_samples(table, 0);
	page_watch_harvest(heap.barrier,
			   (struct range){ (uintptr_t)table, (uintptr_t)table + SIZE },
			   ignore_written, NULL);
	collect(pgc_collect_young);
}

static void the_verifier_notices_a_dropped_card(void **state)
{
	struct outcome outcome = run_child(OPTIONS ",verify=1", drop_cards);

	(void)state;
	assert_true(WIFSIGNALED(outcome.status));
	if (!outcome.output[0])
		skip();
	assert_non_null(strstr(outcome.output, "the cached roots lack"));
}

struct run {
	void (*body)(void);
	const char *options;
	bool is_on_each;
};

static void run(void **state)
{
	const struct run *run = *state;

	(run->is_on_each ? expect_success_on_each_collector : expect_success)(run->options,
									      run->body);
}

/* clang-format off */
#define ON_EACH(body) { #body, run, NULL, NULL, &(struct run){ body, OPTIONS, true } }
#define WITH(body, options) { #body, run, NULL, NULL, &(struct run){ body, options, false } }
/* clang-format on */

int main(void)
{
	const struct CMUnitTest cases[] = {
		ON_EACH(only_written_pages_are_read),
		ON_EACH(unchanged_roots_pin_old_objects),
		ON_EACH(ranges_come_and_go),
		ON_EACH(threads_move_pointers),
		WITH(threads_move_pointers, RESTLESS_STICKY),
		WITH(threads_move_pointers, RESTLESS_Z),
		WITH(ranges_come_and_go, OPTIONS ",verify=1"),
		WITH(busy_pages_rest_and_come_back, OPTIONS),
		WITH(the_kernel_stores, OPTIONS),
		WITH(files_change_behind_their_mappings, OPTIONS),
		WITH(the_mapping_is_replaced, OPTIONS),
		WITH(a_child_has_cards_of_its_own, OPTIONS),
		WITH(descriptors_are_closed, OPTIONS),
		cmocka_unit_test(pinned_pages_are_always_read),
		WITH(the_program_keeps_its_mappings, OPTIONS),
		WITH(a_ring_stores_through_pins, OPTIONS),
		WITH(descriptors_that_pin_end_the_watch, OPTIONS),
		WITH(a_read_pins_its_buffer, OPTIONS),
		WITH(so_does_asynchronous_io, OPTIONS),
		WITH(the_program_has_a_userfaultfd, OPTIONS),
		WITH(realloc_follows_a_watch, OPTIONS),
		WITH(old_objects_turn_young_again,
		     "collector=serial,heap-min=32m,heap-max=32m,young-size=12m"),
		WITH(a_range_lies_in_an_object, OPTIONS),
		WITH(a_replay_reads_what_has_no_cards, OPTIONS),
		WITH(crowds_hold_by_ends_and_with_tags, OPTIONS),
		WITH(crowds_hold_by_ends_and_with_tags, "workers=1"),
		WITH(a_replay_and_the_changes_cover_all, OPTIONS),
		cmocka_unit_test(the_verifier_notices_a_dropped_card),
	};

	return run_suite(cases);
}
