// SPDX-License-Identifier: MIT
/* What roots_scan reports and what it leaves out, with no heap above it. */
#include "support/marks.h"
#include "support/plugin.h"
#include "support/steps.h"

#include "os/os.h"
#include "roots/scan.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static void *volatile global;
static __thread void *volatile local;
static struct plugin plugin;

static void expect_root(void *volatile *slot, unsigned int number)
{
	CHECK(!is_found(number));
	put_mark(slot, number);
	CHECK(is_found(number));
	*slot = NULL;
	CHECK(!is_found(number));
}

static void slots_of_the_caller(void)
{
	void *volatile automatic = NULL;

	marks_init();
	expect_root(&automatic, 0);
	expect_root(&global, 1);
	expect_root(&local, 2);
	expect_root(load_plugin("dynamic").static_slot(), 3);
	expect_root(load_plugin("dynamic").local_slot(), 4);
	expect_root(load_plugin("large").local_slot(), 5);
	expect_root(load_plugin("initial_exec").local_slot(), 6);

	put_mark((void *volatile *)&pgc_thread_buffer.top, 7);
	CHECK(!is_found(7));
}

static void *volatile *volatile lent[5];

static void *wait_for_end(void *unused)
{
	reach_step(1);
	await_step(2);
	return unused;
}

static void *lend_slots(void *blocking)
{
	void *volatile automatic = NULL;

	lent[0] = &automatic;
	lent[1] = &local;
	lent[2] = load_plugin("dynamic").local_slot();
	lent[3] = load_plugin("large").local_slot();
	lent[4] = load_plugin("initial_exec").local_slot();
	if (blocking)
		pgc_blocking(wait_for_end, NULL);
	else
		wait_for_end(NULL);
	lent[0] = NULL;
	return NULL;
}

static void expect_lent_slots(void *blocking)
{
	marks_init();

	pthread_t thread = spawn(lend_slots, blocking);

	await_step(1);
	for (unsigned int i = 0; i < ARRAY_SIZE(lent); i++)
		expect_root(lent[i], i);
	reach_step(2);
	join(thread);
}

static void slots_of_a_stopped_thread(void)
{
	expect_lent_slots(NULL);
}

static void slots_of_a_blocked_thread(void)
{
	expect_lent_slots("blocking");
}

static void slots_where_process_vm_readv_is_refused(void)
{
	refuse_system_call(SYS_process_vm_readv);
	expect_lent_slots(NULL);
}

static void *touch_local_and_wait(void *unused)
{
	*plugin.local_slot() = NULL;
	return wait_for_end(unused);
}

/* The thread's entry still names a small block, when a large module has taken over its number. */
static void a_stale_thread_local_block(void)
{
	marks_init();
	plugin = load_plugin("dynamic");

	pthread_t thread = spawn(touch_local_and_wait, NULL);

	await_step(1);
	CHECK(dlclose(plugin.handle) == 0);
	expect_root(load_plugin("large").local_slot(), 0);
	reach_step(2);
	join(thread);
}

void *__libc_realloc(void *memory, size_t size);
static __thread bool stall_in_realloc;

/* The loader calls this. It makes the worst of the moment before the new vector is installed. */
void *realloc(void *memory, size_t size)
{
	if (!stall_in_realloc)
		return __libc_realloc(memory, size);

	size_t old_size = malloc_usable_size(memory);
	void *moved = malloc(size);

	CHECK(moved);
	memcpy(moved, memory, min_size(size, old_size));
	explicit_bzero(memory, old_size);
	free(memory);
	stall_in_realloc = false;
	wait_for_end(NULL);
	return moved;
}

static void *outgrow_vector(void *unused)
{
	put_mark(plugin.local_slot(), 0);
	stall_in_realloc = true;
	while (stall_in_realloc) {
		struct plugin another = load_plugin_copy("dynamic");

		scrub_stack();
		*another.local_slot() = NULL;
	}
	return unused;
}

static void a_thread_stopped_while_its_vector_moves(void)
{
	marks_init();
	plugin = load_plugin("dynamic");

	pthread_t thread = spawn(outgrow_vector, NULL);

	await_step(1);
	CHECK(is_found(0));
	reach_step(2);
	join(thread);
}

static void more_modules_than_one_batch(void)
{
	enum { MODULES = 34 };

	marks_init();
	for (unsigned int i = 0; i < MODULES; i++)
		put_mark(load_plugin_copy("dynamic").local_slot(), i);
	scrub_stack();
	CHECK(find_marks() == (UINT64_C(1) << MODULES) - 1);
}

static void registered_ranges(void)
{
	enum { COUNT = 10000 };
	void **slots = calloc(COUNT, sizeof(void *));

	marks_init();
	CHECK(slots);
	put_mark(&slots[COUNT / 2], 0);
	CHECK(!is_found(0));
	for (size_t i = 0; i < COUNT; i++)
		CHECK(pgc_roots_add(&slots[i], sizeof(void *)) == 0);
	CHECK(is_found(0));
	CHECK(pgc_roots_add(slots, 16) == -1 && errno == EEXIST);
	for (size_t i = 0; i < COUNT; i++)
		CHECK(pgc_roots_remove(&slots[i]) == 0);
	CHECK(!is_found(0));
	CHECK(pgc_roots_remove(slots) == -1 && errno == ENOENT);

	/* Only whole, aligned words are read. */
	CHECK(pgc_roots_add((char *)&slots[COUNT / 2] - 3, 10) == 0 && !is_found(0));
	CHECK(pgc_roots_add((char *)&slots[COUNT / 2] - 2, 10) == 0 && is_found(0));

	CHECK(pgc_roots_add(NULL, 8) == -1 && errno == EINVAL);
	CHECK(pgc_roots_add(slots, SIZE_MAX) == -1 && errno == EINVAL);
	CHECK(pgc_roots_add(mark(1), 8) == -1 && strstr(pgc_error(), "not all mapped"));
}

static void ranges_that_cannot_be_read(void)
{
	const size_t page = OS_PAGE_SIZE;
	char *memory = os_map(3 * page);
	char *past_file = mmap(NULL, page, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);

	marks_init();
	CHECK(mprotect(memory + page, page, PROT_NONE) == 0);
	CHECK(pgc_roots_add(memory, 3 * page) == -1 && errno == EINVAL);
	CHECK(strstr(pgc_error(), "not all readable"));
	CHECK(pgc_roots_add(memory + 8, page) == -1 && errno == EINVAL);
	CHECK(pgc_roots_add(past_file, page) == -1 && strstr(pgc_error(), "not all readable"));
	CHECK(pgc_roots_add(memory, page) == 0 && pgc_roots_add(memory + 2 * page, page) == 0);
	expect_root((void *volatile *)(memory + 2 * page), 0);
}

static void ranges_that_cannot_be_read_without_madvise(void)
{
	refuse_system_call(SYS_madvise);
	ranges_that_cannot_be_read();
}

static pthread_key_t keys[PTHREAD_KEYS_MAX];

static void expect_mark_in_next_round(void *unused)
{
	(void)unused;
	CHECK(is_found(1));
}

static no_inline void set_key_to_mark(pthread_key_t key, unsigned int number)
{
	CHECK(pthread_setspecific(key, mark(number)) == 0);
}

static void leave_mark_for_next_round(void *key)
{
	set_key_to_mark(keys[1], 1);
	CHECK(pthread_setspecific(keys[0], key) == 0);
}

static void *try_each_key(void *count)
{
	for (size_t i = 0; i < (size_t)count; i++) {
		set_key_to_mark(keys[i], 0);
		CHECK(is_found(0));
		CHECK(pthread_setspecific(keys[i], NULL) == 0 && !is_found(0));
	}
	CHECK(pthread_setspecific(keys[2], keys) == 0);
	return NULL;
}

static void values_of_keys(void)
{
	size_t count = 3;

	marks_init();
	CHECK(pthread_key_create(&keys[0], expect_mark_in_next_round) == 0);
	CHECK(pthread_key_create(&keys[1], NULL) == 0);
	CHECK(pthread_key_create(&keys[2], leave_mark_for_next_round) == 0);
	while (pthread_key_create(&keys[count], NULL) == 0)
		count++;
	try_each_key((void *)count);
	join(spawn(try_each_key, (void *)count));
}

static size_t reported;

static void count_report(struct root_visitor *visitor, struct range range)
{
	(void)visitor;
	(void)range;
	reported++;
}

static void words_at_the_edges_of_the_bounds(void)
{
	static const struct range bounds[] = {
		{ 4096, 8192 },
		{ 4 * GIB - MIB, 4 * GIB + MIB },
		{ TIB + MIB, TIB + MIB + 4 * GIB },
		{ 100 * TIB, 116 * TIB - 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bounds); i++)
		for (size_t at = 0; at < 37; at++) {
			struct root_visitor visitor = { bounds[i], .visit = count_report };
			uintptr_t values[] = { bounds[i].start,
					       bounds[i].end,
					       bounds[i].start ^ INTPTR_MIN,
					       bounds[i].start - 1,
					       bounds[i].end + 1,
					       bounds[i].start ^ 64 * TIB };

			for (size_t value = 0; value < ARRAY_SIZE(values); value++) {
				uintptr_t words[37] = { 0 };

				words[at] = values[value];
				reported = 0;
				scan_words(
					(struct range){ (uintptr_t)words, (uintptr_t)(words + 37) },
					&visitor);
				CHECK(reported == (value < 3));
			}
		}
}

/* Stacks */

enum { SIDE_STACK_SIZE = 128 << 10 };

static void on_side_stack(void)
{
	void *volatile here;

	put_mark(&here, 1);
	CHECK((find_marks() & 3) == 3);
	wait_for_end(NULL);
}

static void handle_on_side_stack(int number)
{
	(void)number;
	on_side_stack();
}

static void enter_by_signal(void *stack)
{
	struct sigaction action = { .sa_handler = handle_on_side_stack, .sa_flags = SA_ONSTACK };

	sigfillset(&action.sa_mask);
	CHECK(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = SIDE_STACK_SIZE }, NULL) == 0);
	CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
	raise(SIGUSR1);
	CHECK(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL) == 0);
}

static void enter_by_context(void *stack)
{
	ucontext_t back, fiber;

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = SIDE_STACK_SIZE };
	fiber.uc_link = &back;
	sigfillset(&fiber.uc_sigmask);
	makecontext(&fiber, on_side_stack, 0);
	CHECK(swapcontext(&back, &fiber) == 0);
}

static void (*enter)(void *stack);

static no_inline void leave_mark_and_enter(void *stack)
{
	void *volatile left_behind;

	put_mark(&left_behind, 0);
	scrub_stack();
	enter(stack);
	CHECK(left_behind);
}

static void *visit_side_stack(void *carved)
{
	char inner[SIDE_STACK_SIZE], *outer = malloc(SIDE_STACK_SIZE);

	leave_mark_and_enter(carved ? inner : outer);
	free(outer);
	return NULL;
}

static void *look_from_outside(void *unused)
{
	await_step(1);
	CHECK((find_marks() & 3) == 3);
	reach_step(2);
	return unused;
}

static bool on_main, carved;

static void side_stack_case(void)
{
	marks_init();

	void *(*here)(void *) = on_main ? visit_side_stack : look_from_outside;
	void *(*there)(void *) = on_main ? look_from_outside : visit_side_stack;
	pthread_t thread = spawn(there, carved ? &carved : NULL);

	here(carved ? &carved : NULL);
	join(thread);
}

static void signal_stacks_and_fibers(void **state)
{
	(void)state;
	for (int i = 0; i < 8; i++) {
		enter = i & 1 ? enter_by_signal : enter_by_context;
		on_main = i & 2;
		carved = i & 4;
		expect_success(NULL, side_stack_case);
	}
}

static no_inline void descend_and_enter(void *stack)
{
	char padding[9 * MIB], inner[SIDE_STACK_SIZE];

	PGC_KEEP_ALIVE(padding);
	leave_mark_and_enter(stack ? stack : inner);
}

static no_inline void descend_and_carve(void)
{
	char padding[9 * MIB];

	PGC_KEEP_ALIVE(padding);
	descend_and_enter(NULL);
	PGC_KEEP_ALIVE(padding);
}

/* The signal stack is carved out near the top of the main stack, or far below its first limit. */
static void deep_main_stack_case(void)
{
	char inner[SIDE_STACK_SIZE];
	struct rlimit limit;

	marks_init();
	CHECK(getrlimit(RLIMIT_STACK, &limit) == 0);
	limit.rlim_cur = 32 * MIB;
	CHECK(setrlimit(RLIMIT_STACK, &limit) == 0);

	pthread_t thread = spawn(look_from_outside, NULL);

	if (carved)
		descend_and_carve();
	else
		descend_and_enter(inner);
	join(thread);
}

static void a_main_stack_that_outgrows_its_limit(void **state)
{
	(void)state;
	enter = enter_by_signal;
	for (int i = 0; i < 2; i++) {
		carved = i;
		expect_success(NULL, deep_main_stack_case);
	}
}

/* Arguments and results */

static void *return_mark(void *by_exit)
{
	if (by_exit)
		pthread_exit(mark(0));
	return mark(0);
}

static void await_end(pthread_t thread)
{
	for (clockid_t clock; pthread_getcpuclockid(thread, &clock) == 0;)
		usleep(100);
}

static void a_result_until_it_is_joined_or_detached(void)
{
	marks_init();
	for (unsigned int i = 0; i < 4; i++) {
		pthread_t thread = spawn(return_mark, i & 1 ? "exit" : NULL);

		await_end(thread);
		CHECK(is_found(0));
		CHECK((i & 2 ? pthread_detach(thread) : pthread_join(thread, NULL)) == 0);
		CHECK(!is_found(0));
	}
}

static void *return_mark_later(void *unused)
{
	await_step(1);
	return return_mark(unused);
}

static void *join_target(void *thread)
{
	return join(*(pthread_t *)thread);
}

static void *join_then_wait(void *thread)
{
	return wait_for_end(join_target(thread));
}

static void *join_while_blocked(void *thread)
{
	pgc_blocking(join_then_wait, thread);
	return NULL;
}

static void a_result_after_joins_that_failed(void)
{
	marks_init();

	pthread_t thread = spawn(return_mark_later, NULL), joiner = spawn(join_target, &thread);
	struct timespec past = { 0 };

	CHECK(pthread_cancel(joiner) == 0 && join(joiner) == PTHREAD_CANCELED);
	CHECK(pthread_tryjoin_np(thread, NULL) == EBUSY);
	CHECK(pthread_timedjoin_np(thread, NULL, &past) == ETIMEDOUT);
	CHECK(pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &past) == ETIMEDOUT);
	reach_step(1);
	await_end(thread);
	CHECK(is_found(0));
	CHECK(pthread_join(thread, NULL) == 0 && !is_found(0));
}

static void a_result_joined_in_a_blocking_region(void)
{
	marks_init();

	pthread_t thread = spawn(return_mark, NULL), joiner = spawn(join_while_blocked, &thread);

	await_step(1);
	CHECK(is_found(0));
	reach_step(2);
	join(joiner);
	CHECK(!is_found(0));
}

static pthread_t held_back;

static void *drop_argument(void *argument)
{
	CHECK(argument == mark(0));
	return NULL;
}

/* The new thread cannot attach while this holds the heap lock. */
static void start_and_scan(void *found)
{
	held_back = spawn(drop_argument, mark(0));
	*(uint64_t *)found = scan_for_marks();
}

static void an_argument_until_its_thread_runs(void)
{
	uint64_t found;

	marks_init();
	world_exclusive(start_and_scan, &found);
	CHECK(found == 1);
	join(held_back);
	CHECK(!is_found(0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CHILD_TEST(slots_of_the_caller),
		CHILD_TEST(slots_of_a_stopped_thread),
		CHILD_TEST(slots_of_a_blocked_thread),
		CHILD_TEST(slots_where_process_vm_readv_is_refused),
		CHILD_TEST(a_stale_thread_local_block),
		CHILD_TEST(a_thread_stopped_while_its_vector_moves),
		CHILD_TEST(more_modules_than_one_batch),
		CHILD_TEST(registered_ranges),
		CHILD_TEST(ranges_that_cannot_be_read),
		CHILD_TEST(ranges_that_cannot_be_read_without_madvise),
		CHILD_TEST(values_of_keys),
		CHILD_TEST(words_at_the_edges_of_the_bounds),
		cmocka_unit_test(signal_stacks_and_fibers),
		cmocka_unit_test(a_main_stack_that_outgrows_its_limit),
		CHILD_TEST(a_result_until_it_is_joined_or_detached),
		CHILD_TEST(a_result_after_joins_that_failed),
		CHILD_TEST(a_result_joined_in_a_blocking_region),
		CHILD_TEST(an_argument_until_its_thread_runs),
	};

	return run_suite(tests);
}
