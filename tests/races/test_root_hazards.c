// SPDX-License-Identifier: MIT
/* An object whose only reference is in an awkward place lives, and stays put. */
#include "support/chain.h"
#include "support/child.h"
#include "support/plugin.h"
#include "support/steps.h"

#include <pagegc.h>

#include "thread/mutator.h"

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

enum { SEED = 42, SIDE_STACK_SIZE = 256 << 10 };

/* Returns the new chain's address, disguised. */
static no_inline uintptr_t plant(void *volatile *slot, size_t offset)
{
	struct chain *chain = new_chain(SEED);

	*slot = (char *)chain + offset;
	return disguise((uintptr_t)chain);
}

static no_inline void check_planted(uintptr_t disguised)
{
	check_chain((struct chain *)disguise(disguised), SEED);
}

static void *collect(void *unused)
{
	collect_and_overwrite();
	return unused;
}

static void *use_every_slot(void *unused)
{
	static void *volatile global[3];
	static __thread void *volatile local;
	void **range = calloc(1, sizeof(void *));
	void *volatile *slots[] = {
		&global[0],
		&local,
		range,
		load_plugin("dynamic").static_slot(),
		load_plugin("dynamic").local_slot(),
		load_plugin("large").local_slot(),
		load_plugin("initial_exec").local_slot(),
	};
	volatile uintptr_t planted[ARRAY_SIZE(slots) + 2];

	CHECK(pgc_roots_add(range, sizeof(void *)) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(slots); i++)
		planted[i] = plant(slots[i], 0);
	planted[ARRAY_SIZE(slots)] = plant(&global[1], 13);
	planted[ARRAY_SIZE(slots) + 1] = plant(&global[2], sizeof(struct chain));
	collect_and_overwrite();
	join(spawn(collect, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(planted); i++)
		check_planted(planted[i]);
	CHECK(pgc_roots_remove(range) == 0);
	free(range);
	return unused;
}

static void statics_thread_locals_ranges_and_interior_pointers(void)
{
	use_every_slot(NULL);
	join(spawn(use_every_slot, NULL));
}

#ifdef __x86_64__
static volatile int phase;

/* Undoes the disguise only inside the asm, and spins with the address in no general register. */
#define HOLD(disguised, put, ...)                                                  \
	__asm__ volatile("mov %1, %%rax; xor %2, %%rax;" put "; xor %%eax, %%eax;" \
			 "movl $1, %0; 1: pause; cmpl $2, %0; jne 1b"              \
			 : "+m"(phase)                                             \
			 : "r"(disguised), "r"(disguise(0))                        \
			 : "rax", "memory", "cc", __VA_ARGS__)

static no_inline void hold_in_xmm(uintptr_t disguised)
{
	HOLD(disguised, "movq %%rax, %%xmm15; pslldq $8, %%xmm15", "xmm15");
}

static no_inline __attribute__((target("avx2"))) void hold_in_ymm(uintptr_t disguised)
{
	HOLD(disguised, "vmovq %%rax, %%xmm9; vpermq $0x15, %%ymm9, %%ymm9", "xmm9");
}

static no_inline __attribute__((target("avx512f"))) void hold_in_zmm(uintptr_t disguised)
{
	HOLD(disguised, "vmovq %%rax, %%xmm31; valignq $1, %%zmm31, %%zmm31, %%zmm31", "xmm31");
}

static no_inline void hold_in_red_zone(uintptr_t disguised)
{
	HOLD(disguised, "mov %%rax, -128(%%rsp)", "rcx");
}

static void *volatile nursery;
static uintptr_t held;

static void *hold(void *how)
{
	((void (*)(uintptr_t))how)(held);
	return NULL;
}

static void *plant_in_nursery(void *unused)
{
	held = plant(&nursery, 0);
	return unused;
}

static void expect_held(void (*how)(uintptr_t))
{
	phase = 0;
	join(spawn(plant_in_nursery, NULL));

	pthread_t thread = spawn(hold, (void *)how);

	while (!phase)
		usleep(100);
	nursery = NULL;
	collect_and_overwrite();
	check_planted(held);
	phase = 2;
	join(thread);
}

static void vector_registers_and_the_red_zone(void)
{
	expect_held(hold_in_xmm);
	expect_held(hold_in_red_zone);
	if (__builtin_cpu_supports("avx2"))
		expect_held(hold_in_ymm);
	if (__builtin_cpu_supports("avx512f"))
		expect_held(hold_in_zmm);
}
#endif

static void hold_and_collect(void)
{
	void *volatile slot;
	volatile uintptr_t planted = plant(&slot, 0);

	collect_and_overwrite();
	join(spawn(collect, NULL));
	check_planted(planted);
}

static void on_signal(int number)
{
	(void)number;
	hold_and_collect();
}

static void *use_side_stacks(void *unused)
{
	stack_t stack = { .ss_sp = malloc(SIDE_STACK_SIZE), .ss_size = SIDE_STACK_SIZE };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };
	void *volatile slot;
	volatile uintptr_t planted = plant(&slot, 0);
	ucontext_t back, fiber;

	sigfillset(&action.sa_mask);
	CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
	raise(SIGUSR1);
	CHECK(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL) == 0);
	check_planted(planted);

	getcontext(&fiber);
	fiber.uc_stack = stack;
	fiber.uc_link = &back;
	makecontext(&fiber, hold_and_collect, 0);
	CHECK(swapcontext(&back, &fiber) == 0);
	check_planted(planted);
	free(stack.ss_sp);
	return unused;
}

static void signal_stacks_and_running_fibers(void)
{
	use_side_stacks(NULL);
	join(spawn(use_side_stacks, NULL));
}

static void *trade_chain(void *chain)
{
	uint64_t seed = ((struct chain *)chain)->seed;

	check_chain(chain, seed);
	if (seed % 2)
		pthread_exit(new_chain(seed + 1));
	return new_chain(seed + 1);
}

static no_inline pthread_t start_trade(uint64_t seed)
{
	pthread_t thread;

	CHECK((seed & 2 ? pgc_thread_create : pthread_create)(&thread, NULL, trade_chain,
							      new_chain(seed)) == 0);
	return thread;
}

static void trade(unsigned int index)
{
	pthread_t threads[4];

	for (unsigned int i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = start_trade(index + i);
	scrub_stack();
	usleep(200);
	for (unsigned int i = 0; i < ARRAY_SIZE(threads); i++)
		check_chain(join(threads[i]), index + i + 1);
}

static void arguments_and_results_among_collections(void)
{
	collect_during(trade, 2, 60);
}

static void *return_large_object(void *argument)
{
	void *result = pgc_new_bytes(MIB);

	CHECK(argument && result);
	return result;
}

/* Three times the heap passes through. */
static void arguments_and_results_are_let_go(void)
{
	for (int i = 0; i < 36; i++) {
		pthread_t thread = spawn(return_large_object, pgc_new_bytes(MIB));

		CHECK((i % 4 ? pthread_join(thread, NULL) : pthread_detach(thread)) == 0);
	}
}

static pthread_key_t key;

static void use_heap_in_destructor(void *value)
{
	static __thread void *volatile kept;
	static __thread uintptr_t planted;

	if (!planted)
		planted = plant(&kept, 0);
	collect_and_overwrite();
	check_planted(planted);
	pthread_setspecific(key, value);
}

static void *set_key(void *value)
{
	pthread_setspecific(key, value);
	return NULL;
}

static void thread_locals_last_through_every_destructor(void)
{
	CHECK(pthread_key_create(&key, use_heap_in_destructor) == 0);
	join(spawn(set_key, &key));
	collect_and_overwrite();
}

static void load_use_and_unload(unsigned int index)
{
	struct plugin plugin = load_plugin(index % 2 ? "large" : "dynamic");
	volatile uintptr_t planted = plant(plugin.local_slot(), 0);

	scrub_stack();
	usleep(50);
	check_planted(planted);
	CHECK(dlclose(plugin.handle) == 0);
}

static void dlopen_and_dlclose_among_collections(void)
{
	collect_during(load_use_and_unload, 3, 100);
}

struct envelope {
	void *content;
};

static struct envelope *volatile envelope;
static uintptr_t hidden_content;
static struct mutator *receiver;

static void *fill_envelope(void *unused)
{
	envelope =
		pgc_new(pgc_type_define("envelope", sizeof(struct envelope), (size_t[]){ 0 }, 1));
	/* Keeps the two apart, since a pin also holds neighbours. */
	CHECK(pgc_new_bytes(20000));
	envelope->content = pgc_new_bytes(8);
	hidden_content = ~(uintptr_t)envelope->content;
	return unused;
}

static void *receive_nothing(void *descriptor)
{
	store_release(receiver, &this_mutator);
	CHECK(read((intptr_t)descriptor, envelope, sizeof(*envelope)) == 0);
	return NULL;
}

/* Its header lists its slots. To update one could overwrite what the kernel has just stored. */
static void what_a_small_struct_holds_while_it_is_received(void)
{
	int ends[2];

	CHECK(pipe(ends) == 0);
	join(spawn(fill_envelope, NULL));

	pthread_t thread = spawn(receive_nothing, (void *)(intptr_t)ends[0]);

	while (!load_acquire(receiver) || READ_ONCE(receiver->state) != MUTATOR_PARKED)
		sched_yield();
	pgc_collect_young();
	CHECK((uintptr_t)envelope->content == ~READ_ONCE(hidden_content));
	close(ends[1]);
	join(thread);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		HEAP_TEST(statics_thread_locals_ranges_and_interior_pointers),
#ifdef __x86_64__
		HEAP_TEST(vector_registers_and_the_red_zone),
#endif
		HEAP_TEST(signal_stacks_and_running_fibers),
		HEAP_TEST(arguments_and_results_among_collections),
		HEAP_TEST(arguments_and_results_are_let_go),
		HEAP_TEST(thread_locals_last_through_every_destructor),
		HEAP_TEST(what_a_small_struct_holds_while_it_is_received),
		HEAP_TEST(dlopen_and_dlclose_among_collections),
	};

	return run_suite(tests);
}
