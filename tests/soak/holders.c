// SPDX-License-Identifier: MIT
/*
 * Roots that pauses try to pass by: large ranges, and the frames of idle threads and parked fibers,
 * some of them deep. Each slot there has the only pointer to a parcel. Parcels are made anew, or
 * traded with a depot in the heap, so that they move behind a marker in both directions.
 */
#define PGC_SOFTWARE_CARDS
#include "base/base.h"
#include "soak/soak.h"
#include "support/child.h"
#include "support/fiber.h"
#include "support/shadow_objects.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DEPOT_PLACES = 64, RANGE_SLOTS = 2048, STATIC_RANGE_SIZE = 512 * KIB };
enum { SHALLOW_FRAMES = 6, FIBER_FRAMES = 300, DEEP_FRAMES = 4000, DEEP_STACKS = 2 };

struct parcel {
	struct parcel *inner;
	uint64_t serial;
};

struct slot {
	struct parcel *parcel;
	uint64_t serial;
};

struct frame {
	struct slot slot;
	struct frame *caller;
};

/* A thread or a fiber. Whoever sets is_busy may change its frames, or wake it. */
static struct holder {
	bool is_busy;
	uint64_t random;
	unsigned int depth, most_frames;
	struct frame *newest;
	struct fiber *fiber;
	sem_t wakeup;
	int pipe[2]; /* if it is open, the thread waits there instead */
} holders[MOST_IDLE_THREADS + MOST_FIBERS];

static struct {
	bool is_busy;
	uint64_t serial;
} places[DEPOT_PLACES];

static const struct plan *plan;
static const pgc_type *parcel_type;
static struct parcel **depot;
static struct slot static_range[STATIC_RANGE_SIZE / sizeof(struct slot)], *added_range;
static bool ranges_are_busy;
static pid_t first_process;

/* In a forked child, what other threads were at stays busy. */
static bool take(bool *is_busy)
{
	return !__atomic_exchange_n(is_busy, true, __ATOMIC_ACQUIRE);
}

static void check_slot(const struct slot *slot)
{
	const struct parcel *parcel = slot->parcel;

	CHECK(!parcel == !slot->serial);
	CHECK(!parcel || (parcel->serial == slot->serial && parcel->inner &&
			  parcel->inner->serial == ~slot->serial));
}

static struct slot new_parcel(uint64_t *random)
{
	struct parcel *outer = pgc_new(parcel_type), *inner = pgc_new(parcel_type);

	CHECK(outer && inner);
	outer->serial = 1 + random_below(random, UINT32_MAX);
	inner->serial = ~outer->serial;
	PGC_STORE(outer->inner, inner);
	return (struct slot){ outer, outer->serial };
}

/* Not inline: a fiber changes threads, and so must not keep the address of a thread-local. */
__attribute__((noinline)) static void change_slot(struct slot *slot, uint64_t *random)
{
	size_t index = random_below(random, 2 * DEPOT_PLACES);
	struct slot before = *slot;

	check_slot(slot);
	if (index < DEPOT_PLACES && take(&places[index].is_busy)) {
		*slot = (struct slot){ depot[index], places[index].serial };
		PGC_STORE(depot[index], before.parcel);
		places[index].serial = before.serial;
		store_release(places[index].is_busy, false);
	} else {
		*slot = new_parcel(random);
	}
	count_up(COUNT_ROOT_STORES, 1);
}

static void change_some_frame(struct holder *holder)
{
	struct frame *frame = holder->newest;

	for (size_t up = random_below(&holder->random, holder->depth); up; up--)
		frame = frame->caller;
	change_slot(&frame->slot, &holder->random);
}

static void rest(struct holder *holder)
{
	char byte;

	if (holder->fiber) {
		fiber_yield(holder->fiber);
		return;
	}
	case_end_shortage();
	store_release(holder->is_busy, false);
	if (!holder->pipe[1]) {
		while (sem_wait(&holder->wakeup))
			CHECK(errno == EINTR);
	} else {
		while (poll(&(struct pollfd){ holder->pipe[0], POLLIN, 0 }, 1, -1) < 0)
			CHECK(errno == EINTR);
		CHECK(read(holder->pipe[0], &byte, 1) == 1);
	}
	CHECK(load_acquire(holder->is_busy));
}

/* Returns the depth that the holder is on its way to, once that is less than this frame's. */
__attribute__((noinline)) static unsigned int dwell(struct holder *holder, struct frame *caller,
						    unsigned int depth, unsigned int goal)
{
	struct frame frame = { .caller = caller };

	change_slot(&frame.slot, &holder->random);
	while (goal >= depth) {
		if (goal > depth) {
			goal = dwell(holder, &frame, depth + 1, goal);
			continue;
		}
		holder->newest = &frame;
		holder->depth = depth;
		rest(holder);
		change_some_frame(holder);
		if (!random_below(&holder->random, 4))
			goal = 1 + random_below(&holder->random, holder->most_frames);
	}
	check_slot(&frame.slot);
	return goal;
}

static void *run_thread(void *argument)
{
	struct holder *holder = argument;

	dwell(holder, NULL, 1, holder->most_frames);
	return NULL;
}

static void run_fiber(struct fiber *fiber)
{
	run_thread(&holders[fiber->number]);
}

static void start_holder(size_t index)
{
	struct holder *holder = &holders[index];
	pthread_t thread;

	holder->random = ~(plan->seed * ARRAY_SIZE(holders) + index);
	holder->most_frames = SHALLOW_FRAMES;
	if (index >= plan->idle_threads) {
		if (plan->has_deep_stacks && index - plan->idle_threads < DEEP_STACKS)
			holder->most_frames = FIBER_FRAMES;
		holder->fiber = fiber_new((plan->seed + index) % SWITCHINGS, run_fiber, index);
		fiber_resume(holder->fiber);
		return;
	}
	if (plan->has_deep_stacks && index < DEEP_STACKS)
		holder->most_frames = DEEP_FRAMES;
	holder->is_busy = true;
	CHECK(index % 2 ? pipe(holder->pipe) == 0 : sem_init(&holder->wakeup, 0, 0) == 0);
	CHECK(pthread_create(&thread, NULL, run_thread, holder) == 0);
}

void holders_open(const struct plan *chosen)
{
	static const size_t offsets[] = { offsetof(struct parcel, inner) };

	plan = chosen;
	first_process = getpid();
	parcel_type = pgc_loader_define(NULL, &(struct pgc_layout){ .name = "parcel",
								    .size = sizeof(struct parcel),
								    .pointer_offsets = offsets,
								    .pointer_count = 1 });
	depot = pgc_new_pointers(DEPOT_PLACES);
	CHECK(parcel_type && depot);
	if (plan->range_size) {
		added_range = mmap(NULL, plan->range_size, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		CHECK(added_range != MAP_FAILED &&
		      pgc_roots_add(added_range, plan->range_size) == 0);
	}
	for (size_t i = 0; i < plan->idle_threads + plan->fibers; i++)
		start_holder(i);
}

/* The slots of both ranges, which are spread evenly over each. */
static struct slot *range_slot(size_t index)
{
	size_t size = index % 2 ? plan->range_size : sizeof(static_range);

	return (index % 2 ? added_range : static_range) +
	       index / 2 * (size / sizeof(struct slot) / RANGE_SLOTS);
}

static void change_ranges(uint64_t *random)
{
	size_t first = random_below(random, 2 * RANGE_SLOTS);
	size_t count = random_below(random, 50) ? 1 : 200;

	for (size_t i = first; i < first + count && i < 2 * RANGE_SLOTS; i++)
		change_slot(range_slot(i), random);
}

/* A child has none of the threads, and their frames are no roots there. */
static bool take_holder(struct holder *holder)
{
	return (holder->fiber || getpid() == first_process) && take(&holder->is_busy);
}

void holders_step(uint64_t *random)
{
	size_t count = plan->idle_threads + plan->fibers;

	if (plan->range_size && !random_below(random, 3) && take(&ranges_are_busy)) {
		change_ranges(random);
		store_release(ranges_are_busy, false);
	}
	if (!count || random_below(random, 4))
		return;

	/* The later ones are seldom picked, so they rest for many pauses. */
	struct holder *holder = &holders[random_below(random, 1 + random_below(random, count))];

	if (random_below(random, 1 + (holder - holders) % 8) || !take_holder(holder))
		return;
	if (random_below(random, 2)) {
		change_some_frame(holder);
	} else if (holder->fiber) {
		fiber_resume(holder->fiber);
		count_up(COUNT_FIBER_TURNS, 1);
	} else {
		CHECK(holder->pipe[1] ? write(holder->pipe[1], "", 1) == 1 :
					sem_post(&holder->wakeup) == 0);
		count_up(COUNT_WAKEUPS, 1);
		return;
	}
	store_release(holder->is_busy, false);
}

void holders_check(void)
{
	for (size_t i = 0; i < plan->idle_threads + plan->fibers; i++) {
		if (!take_holder(&holders[i]))
			continue;
		for (const struct frame *frame = holders[i].newest; frame; frame = frame->caller)
			check_slot(&frame->slot);
	}
	if (plan->range_size && take(&ranges_are_busy))
		for (size_t i = 0; i < 2 * RANGE_SLOTS; i++)
			check_slot(range_slot(i));
}
