// SPDX-License-Identifier: MIT
/*
 * When half of the free descriptors have been taken, a young collection runs, and then the
 * finalizers. If that leaves under a third of what the last cycle left, a cycle follows. So files
 * that stay open cost a few collections in all, one for each halving. The last few descriptors are
 * worth a cycle whatever the last one left, but not each time that an overloaded server takes them.
 *
 * Every thread that makes a finalizer meanwhile takes the same steps, or it would use up the rest.
 * None waits without a limit, since it may hold a lock that the other side needs.
 */
#include "api/descriptor_pressure.h"
#include "cycle/allocate.h"
#include "cycle/cycle.h"
#include "os/open_files.h"
#include "os/os.h"
#include "thread/world.h"
#include "weak/finalizer_calls.h"

#define LEAST_PATIENCE_NS (10 * NS_PER_MS)
#define MOST_PATIENCE_NS NS_PER_SECOND
/* Finalizers that come faster are not all for descriptors, each of which takes a system call. */
#define NS_PER_DESCRIPTOR 400

enum {
	CHECKS_PER_FREE = 16, /* an object may hold several descriptors */
	MOST_CHECK_PERIOD = 64,
	LEAST_SURVEY_PERIOD = 16,
	MOST_SURVEY_PERIOD = 1 << 16,
	RESERVE_SHARE = 64, /* of the limit: with fewer free, a cycle is worth trying */
	MOST_CYCLES = 8, /* in a row */
	MOST_IN_VAIN = 16, /* times in a row that cycles free nothing, before they rest */
	REST_FACTOR = 16, /* times as long as they took */
	RECOVERY_SHARE = 8, /* of the limit: with so many free, the rest is over */
};

/* Under the heap lock. Periods count new finalizers. */
static struct watch {
	struct open_files files;
	size_t room; /* the free descriptors that the last cycle left */
	bool is_room_pending; /* that cycle's finalizers had not run by then */
	size_t next_survey, survey_period;
	size_t in_vain;
	uint64_t rests_until, quiet_until; /* of cycles, and of checks */
} watch;

static size_t made, next_check;
static uint32_t is_collecting[SCOPE_CYCLE + 1]; /* futexes */

static struct watch read_watch(void)
{
	HOLD_HEAP_LOCK;
	return watch;
}

static size_t check_period(const struct open_files *files)
{
	return clamp_size(files->free / CHECKS_PER_FREE, 1, MOST_CHECK_PERIOD);
}

/* Under the heap lock. */
static void schedule_check(void)
{
	WRITE_ONCE(next_check, READ_ONCE(made) + check_period(&watch.files));
	watch.quiet_until = os_now_ns() + check_period(&watch.files) * NS_PER_DESCRIPTOR;
}

/* Under the heap lock. */
static void schedule_survey(size_t period)
{
	watch.survey_period = clamp_size(period, LEAST_SURVEY_PERIOD, MOST_SURVEY_PERIOD);
	watch.next_survey = READ_ONCE(made) + watch.survey_period;
}

/* Under the heap lock. */
static void adopt(const struct open_files *files)
{
	if (files->limit != watch.files.limit)
		watch.room = files->free;
	else if (watch.is_room_pending)
		watch.room = max_size(watch.room, files->free);
	if (files->free >= files->limit / RECOVERY_SHARE)
		watch.in_vain = watch.rests_until = 0;
	watch.files = *files;
}

static no_inline bool check(size_t count)
{
	struct watch seen = read_watch();

	if (check_period(&seen.files) == MOST_CHECK_PERIOD && os_now_ns() < seen.quiet_until) {
		WRITE_ONCE(next_check, count + MOST_CHECK_PERIOD);
		return false;
	}
	if (seen.files.limit && open_files_reach_watermark(&seen.files))
		return true;

	/* No watermark tells of descriptors that have been closed. */
	bool surveys = count >= seen.next_survey;
	struct open_files files = surveys ? open_files_survey() : (struct open_files){ 0 };

	HOLD_HEAP_LOCK;
	if (files.free > watch.files.free)
		adopt(&files);
	if (surveys)
		schedule_survey(2 * watch.survey_period);
	schedule_check();
	return false;
}

bool descriptors_are_low(void)
{
	size_t count = __atomic_add_fetch(&made, 1, __ATOMIC_RELAXED);

	return unlikely(count >= READ_ONCE(next_check)) && check(count);
}

/* Threads that come together share one collection. */
static void collect(enum scope scope)
{
	uint32_t *flag = &is_collecting[scope];

	if (__atomic_exchange_n(flag, true, __ATOMIC_RELAXED)) {
		os_await_change(flag, true, os_now_ns() + MOST_PATIENCE_NS);
	} else {
		/* A cycle that is under way has marked objects that may have died since. */
		if (scope == SCOPE_CYCLE)
			cycle_complete();
		collect_for((struct demand){ scope, "File Descriptors", .is_unasked = true });
		os_publish(flag, false);
	}
	if (scope == SCOPE_CYCLE)
		cycle_complete();
}

/*
 * Returns false if the thread that runs finalizers is stuck, so that more would be of no use. It
 * may be waiting for the caller, so patience is short until few descriptors are left. It may also
 * never catch up, if other threads make finalizers faster than it runs them.
 */
static bool catch_up(const struct finalizer_runner *runner, const struct open_files *files)
{
	size_t patience_ns = LEAST_PATIENCE_NS * files->limit / (files->free / 2 + 1);

	return !runner->prompt() ||
	       finalizers_await(runner->are_pending, min_size(patience_ns, MOST_PATIENCE_NS),
				os_now_ns() + MOST_PATIENCE_NS);
}

static bool is_short(const struct open_files *files, size_t room, bool is_resting)
{
	return files->free < room / 3 ||
	       (!is_resting && files->free <= files->limit / RESERVE_SHARE);
}

/* Under the heap lock. */
static void judge_cycles(bool have_helped, uint64_t began)
{
	uint64_t now = os_now_ns();

	watch.in_vain = have_helped ? 0 : watch.in_vain + 1;
	watch.rests_until = watch.in_vain > MOST_IN_VAIN ? now + REST_FACTOR * (now - began) : 0;
}

void descriptors_relieve(const struct finalizer_runner *runner)
{
	KEEP_ERRNO;
	int cycles = 0;
	struct watch seen = read_watch();
	bool keeps_up = catch_up(runner, &seen.files);

	if (keeps_up && open_files_reach_watermark(&seen.files)) {
		collect(SCOPE_YOUNG);
		keeps_up = catch_up(runner, &seen.files);
	}

	struct open_files files = open_files_survey();
	size_t room = files.limit == seen.files.limit ? seen.room : files.limit;
	size_t free_before = files.free;
	uint64_t began = os_now_ns();

	/* Each finalizer that runs may leave another object unreachable. */
	for (bool any_ran = true; keeps_up && any_ran && cycles < MOST_CYCLES &&
				  is_short(&files, room, began < seen.rests_until);
	     cycles++) {
		uint32_t finished = finalizers_finished();

		collect(SCOPE_CYCLE);
		keeps_up = catch_up(runner, &files);
		any_ran = finalizers_finished() != finished;
		files = open_files_survey();
	}

	HOLD_HEAP_LOCK;
	watch.is_room_pending = cycles && runner->are_pending();
	adopt(&files);
	if (cycles) {
		watch.room = files.free;
		judge_cycles(watch.is_room_pending || files.free > free_before, began);
	}
	schedule_survey(0);
	schedule_check();
}

void descriptors_fork_child(void)
{
	is_collecting[SCOPE_YOUNG] = is_collecting[SCOPE_CYCLE] = false;
}
