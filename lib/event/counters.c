// SPDX-License-Identifier: MIT
#include "event/counters.h"

#include "event/totals.h"
#include "os/descriptor.h"
#include "os/os.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

_Static_assert(sizeof(struct counters_page) <= OS_PAGE_SIZE, "the counters fit a page");

#define CHECK_FILE_EVERY_NS (100 * NS_PER_MS)

/* Serves this process alone until there is a file, and whenever there can be none. */
static struct counters_page private_page;
static struct counters_page *page = &private_page;
static struct descriptor file;
static uint64_t file_checked_ns;

/* The writer's own copy. A forked child cannot use the page, which its parent goes on changing. */
static struct reading latest;
/* How many of the page's two readings differ from `latest` in more than their usage. */
static unsigned int outdated_readings;
static bool started;

static void copy_name(char to[COUNTERS_NAME_SIZE], const char *name)
{
	strncpy(to, name ? name : "", COUNTERS_NAME_SIZE - 1);
}

/* Brings the reading that readers do not use up to date, and turns them to it. */
static void publish(void)
{
	struct reading *next = &page->readings[(page->sequence + 1) % 2];

	/* A reader that sees a later store must also see the sequence that retired `next`. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	if (unlikely(outdated_readings)) {
		outdated_readings--;
		*next = latest;
	}
	next->heap = latest.heap;
	memcpy(next->spaces, latest.spaces, sizeof(latest.spaces));
	store_release(page->sequence, page->sequence + 1);
}

void event_usage(const struct heap_usage *usage)
{
	latest.heap = (struct pgc_space_stats){ usage->used, usage->capacity };
	for (size_t i = 0; i < usage->space_count; i++)
		latest.spaces[i] = (struct pgc_space_stats){ usage->spaces[i].used,
							     usage->spaces[i].capacity };
	publish();
}

/* The end of the pause publishes it. */
void event_barrier_usage(const struct barrier_usage *usage)
{
	latest.barrier_usage = *usage;
}

static void fill_page(struct counters_page *fresh)
{
	fresh->version = COUNTERS_VERSION;
	fresh->sequence = page->sequence;
	fresh->readings[0] = fresh->readings[1] = latest;
	memcpy(fresh->tallies, page->tallies, sizeof(fresh->tallies));
	store_release(fresh->magic, COUNTERS_MAGIC);
}

static struct counters_page *map_new_file(void)
{
	struct rlimit limit;
	void *memory = MAP_FAILED;

	/* Growing even a memfd past this limit raises SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < OS_PAGE_SIZE)
		return NULL;
	if (!descriptor_adopt(&file,
			      memfd_create(COUNTERS_FILE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING)))
		return NULL;
	if (fchmod(file.number, S_IRUSR) == 0 && ftruncate(file.number, OS_PAGE_SIZE) == 0 &&
	    fcntl(file.number, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
		memory = mmap(NULL, OS_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file.number,
			      0);
	if (memory != MAP_FAILED)
		return memory;
	descriptor_close(&file);
	return NULL;
}

/*
 * Moves the counters to a new file, and returns whether there is one. Without one the program runs
 * on, unseen by `pagegc stat`. What another thread tallies during the move may be lost.
 */
static bool share(void)
{
	descriptor_close(&file);

	struct counters_page *fresh = map_new_file();

	if (!fresh)
		return false;
	fill_page(fresh);
	/* Other threads may be using the old mapping, so the new one takes over its address. */
	if (page == &private_page || mremap(fresh, OS_PAGE_SIZE, OS_PAGE_SIZE,
					    MREMAP_MAYMOVE | MREMAP_FIXED, page) == MAP_FAILED)
		store_release(page, fresh);
	return true;
}

void counters_start(const struct heap_description *description, const struct heap_usage *usage,
		    uint64_t start_ns)
{
	copy_name(latest.collector, description->collector);
	copy_name(latest.barrier, description->barrier);
	latest.heap_max = description->heap_max;
	latest.start_ns = start_ns;
	ASSERT(usage->space_count <= MAX_SPACES);
	latest.space_count = usage->space_count;
	for (size_t i = 0; i < usage->space_count; i++) {
		copy_name(latest.space_names[i], usage->spaces[i].name);
		latest.space_roles[i] = usage->spaces[i].role;
	}
	outdated_readings = 2;
	event_usage(usage);
	share();
	store_release(started, true);
}

void counters_fork_child(void)
{
	if (!started || share() || page == &private_page)
		return;
	/* The page is the parent's. No other thread can be using it here. */
	fill_page(&private_page);
	os_unmap(page, OS_PAGE_SIZE);
	page = &private_page;
}

void counters_pause_begin(const char *cause)
{
	copy_name(latest.current_cause, cause);
	outdated_readings = 2;
	publish();
}

void counters_pause_end(enum pause_kind kind, uint64_t ns, const struct heap_usage *after)
{
	uint64_t now = os_now_ns();

	latest.pauses[kind].count++;
	latest.pauses[kind].ns += ns;
	latest.pause_max_ns = max_size(latest.pause_max_ns, ns);
	memcpy(latest.last_cause, latest.current_cause, COUNTERS_NAME_SIZE);
	copy_name(latest.current_cause, NULL);
	outdated_readings = 2;
	event_usage(after);
	totals_add_pause(ns, &latest.barrier_usage);

	/* Daemons close every descriptor, and busy servers run out of them. */
	if (now - file_checked_ns >= CHECK_FILE_EVERY_NS) {
		file_checked_ns = now;
		if (!descriptor_is_ours(&file))
			share();
	}
}

void counters_tally(enum tally_kind kind, uint64_t count, uint64_t ns)
{
	struct tally *tally = &load_acquire(page)->tallies[kind];

	__atomic_fetch_add(&tally->count, count, __ATOMIC_RELAXED);
	__atomic_fetch_add(&tally->ns, ns, __ATOMIC_RELAXED);
}

static void add_up_spaces(const struct reading *reading, struct pgc_stats *stats)
{
	struct pgc_space_stats *const by_role[] = {
		[SPACE_EDEN] = &stats->eden,
		[SPACE_SURVIVOR_0] = &stats->survivor[0],
		[SPACE_SURVIVOR_1] = &stats->survivor[1],
		[SPACE_OLD] = &stats->old,
		[SPACE_META] = &stats->metaspace,
	};

	for (size_t i = 0; i < reading->space_count; i++) {
		uint64_t role = reading->space_roles[i];

		if (role >= ARRAY_SIZE(by_role))
			continue;
		by_role[role]->used += reading->spaces[i].used;
		by_role[role]->capacity += reading->spaces[i].capacity;
	}
}

bool counters_read(const struct counters_page *from, struct reading *reading,
		   struct pgc_stats *stats)
{
	uint64_t sequence = load_acquire(from->sequence);

	*reading = from->readings[sequence % 2];
	/* Pairs with the fence in publish. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (READ_ONCE(from->sequence) != sequence)
		return false;
	reading->space_count = min_size(reading->space_count, MAX_SPACES);

	const struct tally *pauses = reading->pauses, *tallies = from->tallies;
	uint64_t now = os_now_ns();

	*stats = (struct pgc_stats){
		.collector = reading->collector,
		.barrier = reading->barrier,
		.young_collections = pauses[PAUSE_YOUNG].count,
		.young_pause_ns = pauses[PAUSE_YOUNG].ns,
		.full_collections = pauses[PAUSE_FULL].count,
		.full_pause_ns = pauses[PAUSE_FULL].ns,
		.cycle_pauses = pauses[PAUSE_OF_CONCURRENT_CYCLE].count,
		.cycle_pause_ns = pauses[PAUSE_OF_CONCURRENT_CYCLE].ns,
		.pause_max_ns = reading->pause_max_ns,
		.heap_used = reading->heap.used,
		.heap_capacity = reading->heap.capacity,
		.heap_max = reading->heap_max,
		.concurrent_cycles = READ_ONCE(tallies[TALLY_CYCLES].count),
		.concurrent_ns = READ_ONCE(tallies[TALLY_CONCURRENT_PHASES].ns),
		.stalls = READ_ONCE(tallies[TALLY_STALLS].count),
		.stall_ns = READ_ONCE(tallies[TALLY_STALLS].ns),
		.barrier_waits = READ_ONCE(tallies[TALLY_BARRIER_WAITS].count),
		.barrier_wait_ns = READ_ONCE(tallies[TALLY_BARRIER_WAITS].ns),
		.log_lines_dropped = READ_ONCE(tallies[TALLY_DROPPED_LINES].count),
		.relocated_concurrently = READ_ONCE(tallies[TALLY_BYTES_MOVED_CONCURRENTLY].count),
		.relocated_in_pauses = READ_ONCE(tallies[TALLY_BYTES_MOVED_IN_PAUSES].count),
		.uptime_ns = now - min_size(reading->start_ns, now),
	};
	for (size_t kind = 0; kind < PAUSE_KIND_COUNT; kind++) {
		stats->pauses += pauses[kind].count;
		stats->pause_total_ns += pauses[kind].ns;
	}
	add_up_spaces(reading, stats);
	return true;
}

int pgc_get_stats(struct pgc_stats *stats)
{
	struct reading reading;

	if (!load_acquire(started))
		return fail(EINVAL, "pgc_get_stats was called before pgc_init");
	if (!stats)
		return fail(EINVAL, "pgc_get_stats needs a struct to fill, not NULL");
	while (!counters_read(load_acquire(page), &reading, stats))
		;
	stats->collector = latest.collector;
	stats->barrier = latest.barrier;
	return 0;
}
