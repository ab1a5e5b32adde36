// SPDX-License-Identifier: MIT
/* The scans of threads and fibers that have not run are reused, and miss nothing that they get. */
#include "support/fiber.h"
#include "support/idlers.h"
#include "support/plugin.h"

#include "heap/heap.h"
#include "os/os.h"
#include "roots/registry.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Each place that another thread can store to */

enum { IN_FRAME, IN_ZEROS, UNALIGNED, IN_THREAD_LOCAL, IN_PLUGIN, IN_STATIC_PLUGIN, PLACES };

static __thread void *local;
static struct plugin plugins[2];
static void *place;

static void *offer_place(void *which)
{
	void *slot = NULL, *zeros[1024] = { 0 };
	char packed[3 * sizeof(void *)] __attribute__((aligned(8))) = { 0 };
	void *places[PLACES] = { &slot, &zeros[500], packed + 3, &local };
	size_t index = (size_t)which;
	struct chain *chain;

	place = index < IN_PLUGIN ? places[index] : (void *)plugins[index - IN_PLUGIN].local_slot();
	await_byte();
	memcpy(&chain, place, sizeof(void *));
	check_chain(chain, 5);
	return NULL;
}

/* On a thread that ends, and so leaves no other copy. */
static void *fill_place(void *unused)
{
	struct chain *chain = new_chain(5);

	memcpy(place, &chain, sizeof(void *));
	return unused;
}

static void *fill_place_by_kernel(void *unused)
{
	struct chain *chain = new_chain(5);
	int pair[2];

	CHECK(pipe(pair) == 0 && write(pair[1], &chain, sizeof(void *)) > 0);
	CHECK(read(pair[0], place, sizeof(void *)) > 0 && !close(pair[0]) && !close(pair[1]));
	return unused;
}

static void what_is_stored_into_an_idle_thread_lives(void)
{
	CHECK(pipe(ends) == 0);
	for (size_t i = 0; i < PLACES; i++) {
		if (i >= IN_PLUGIN)
			plugins[i - IN_PLUGIN] =
				load_plugin(i == IN_PLUGIN ? "dynamic" : "initial_exec");

		pthread_t thread = spawn_until_idle(offer_place, (void *)i);

		join(spawn(i == IN_ZEROS ? fill_place_by_kernel : fill_place, NULL));
		settle();
		collect_and_overwrite();
		CHECK(is_idle());
		send_byte();
		join(thread);
	}
}

static void offer_place_on_fiber(struct fiber *fiber)
{
	struct chain *volatile slot = NULL, *own = new_chain(3);

	place = (void *)&slot;
	fiber_yield(fiber);
	check_chain(slot, 5);
	check_chain(own, 3);
}

static void *resume(void *fiber)
{
	fiber_resume(fiber);
	return NULL;
}

static void what_is_stored_into_a_parked_fiber_lives(void)
{
	struct fiber *fiber = fiber_new(BY_SWAPCONTEXT_PARKING, offer_place_on_fiber, 0);

	join(spawn(resume, fiber));
	settle();

	uint64_t reuses = idle_reuses();

	collect(pgc_collect_young);
	CHECK(idle_reuses() > reuses);
	join(spawn(fill_place, NULL));
	settle();
	collect_and_overwrite();
	fiber_resume(fiber);
	CHECK(fiber->has_ended);
}

/* Cells of this size lie at the same places in every page. */
enum { SIZE = 64, SOME_PAGES = 1024 };

static uintptr_t hidden_address;

static void *make_garbage(void *unused)
{
	for (int i = 0; i < SOME_PAGES; i++) {
		void *garbage = pgc_new_bytes(SIZE - 8);

		hidden_address = i == SOME_PAGES / 2 + 9 ? ~(uintptr_t)garbage : hidden_address;
	}
	return unused;
}

static void *store_dead_address(void *unused)
{
	*(uintptr_t *)place = ~hidden_address;
	return unused;
}

static void *fill_dead_address(void *unused)
{
	for (int i = 0; i < 16 * SOME_PAGES; i++) {
		void *object = memset(pgc_new_bytes(SIZE - 8), 5, 8);

		if ((uintptr_t)object == ~hidden_address)
			return *(void *volatile *)place = object, &progress;
	}
	return unused;
}

static void *overwrite_the_dead(void *unused)
{
	for (int i = 0; i < 16 * SOME_PAGES; i++)
		memset(pgc_new_bytes(SIZE - 8), 6, 8);
	return unused;
}

static void *only_offer_place(void *unused)
{
	void *volatile slot = NULL;

	place = (void *)&slot;
	await_byte();
	CHECK(slot && *(char *)slot == 5);
	return unused;
}

/* The store changes no bit. */
static void a_stale_word_is_given_the_object_at_its_address(void)
{
	CHECK(pipe(ends) == 0);

	pthread_t thread = spawn_until_idle(only_offer_place, NULL);

	join(spawn(make_garbage, NULL));
	pgc_collect_young();
	join(spawn(store_dead_address, NULL));
	for (int i = 0; i < SETTLING_PAUSES; i++)
		pgc_collect_young();
	CHECK(is_idle());
	CHECK(join(spawn(fill_dead_address, NULL)));
	pgc_collect_young();
	join(spawn(overwrite_the_dead, NULL));
	send_byte();
	join(thread);
}

static void equal_words_are_reported_again(void **state)
{
	(void)state;
	expect_success("collector=sticky", a_stale_word_is_given_the_object_at_its_address);
}

/* What changes only because they have run */

static void *renew_in_register(void *unused)
{
	for (int round = 0; round < 3; round++) {
		struct chain *chain = new_chain(9);

		await_byte();
		check_chain(chain, 9);
	}
	return unused;
}

static pthread_key_t key;

static no_inline bool renew_key(void)
{
	static int rounds;
	struct chain *chain = pthread_getspecific(key);

	if (chain)
		check_chain(chain, 9);
	CHECK(pthread_setspecific(key, new_chain(9)) == 0);
	return ++rounds % 4;
}

/* Its frames and thread-locals are the same each time. */
static void *renew_in_key(void *unused)
{
	while (renew_key()) {
		scrub_stack();
		await_byte();
	}
	return unused;
}

static void a_thread_that_waits_again_is_scanned_again(void)
{
	CHECK(pipe(ends) == 0 && pthread_key_create(&key, NULL) == 0);
	for (int i = 0; i < 2; i++) {
		pthread_t thread = spawn_until_idle(i ? renew_in_key : renew_in_register, NULL);

		for (int round = 0; round < 3; round++) {
			collect_and_overwrite();
			WRITE_ONCE(waiter, NULL);
			send_byte();
			if (round == 2)
				break;
			await_parking();
			CHECK(waiter->stillness == HAS_RUN);
		}
		join(thread);
	}
}

static no_inline void yield_from_below(struct fiber *fiber)
{
	volatile char room[24 * KIB];

	room[0] = 1;
	fiber_yield(fiber);
	CHECK(room[0]);
}

static void shrink(struct fiber *fiber)
{
	yield_from_below(fiber);
	fiber_yield(fiber);
}

static void a_fiber_that_has_run_may_give_up_pages(void)
{
	struct fiber *fiber = fiber_new(BY_SWAPCONTEXT_PARKING, shrink, 0);

	fiber_resume(fiber);
	settle();
	fiber_resume(fiber);
	CHECK(mprotect(fiber->memory, FIBER_STACK_SIZE - 4 * KIB, PROT_NONE) == 0);
	settle();
	CHECK(mprotect(fiber->memory, FIBER_STACK_SIZE, PROT_READ | PROT_WRITE) == 0);
	fiber_free(fiber);
	settle();
}

static void *fork_from_thread(void *unused)
{
	pid_t child = fork();

	if (!child) {
		/* The new threads get the memory of those that are gone. */
		CHECK(pipe(ends) == 0);
		a_thread_that_waits_again_is_scanned_again();
		_exit(0);
	}
	await_child(child);
	return unused;
}

static void a_child_forgets_the_idle_threads(void)
{
	CHECK(pipe(ends) == 0);
	for (int i = 0; i < 3; i++)
		spawn_until_idle(renew_in_register, NULL);
	join(spawn(fork_from_thread, NULL));
}

static void *fork_when_idle(void *child)
{
	announce();
	while (!is_idle())
		sched_yield();
	*(pid_t *)child = fork();
	return NULL;
}

static void *fork_in_region(void *unused)
{
	pid_t child;

	pgc_blocking(fork_when_idle, &child);
	if (!child) {
		CHECK(active_mutators == &this_mutator && !this_mutator.next_active);
		settle();
		_exit(0);
	}
	await_child(child);
	advance(NULL);
	return unused;
}

static void an_idle_thread_may_fork(void)
{
	pthread_t thread = spawn_until_parked(fork_in_region, NULL);

	while (!READ_ONCE(progress)) {
		pgc_collect_young();
		sleep_ms(1);
	}
	join(thread);
}

#ifdef __x86_64__
/* A scheduler's signal, at each instruction by which a settled fiber comes back */

enum { TRAP_FLAG = 0x100 };

static struct fiber *preempted;
static volatile long steps_left;
static volatile bool is_back, has_stepped_through;

static void preempt(int number)
{
	struct chain *chain = new_chain(4);

	(void)number;
	fiber_yield(preempted);
	check_chain(chain, 4);
}

static void on_step(int number, siginfo_t *info, void *ucontext)
{
	(void)number, (void)info;
	if (steps_left-- && !is_back)
		return;
	has_stepped_through = is_back;
	((ucontext_t *)ucontext)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
	raise(SIGUSR1);
}

static no_inline void set_trap_flag(void)
{
	__asm__ volatile("pushfq; orq %0, (%%rsp); popfq" : : "i"(TRAP_FLAG) : "memory", "cc");
}

static void leave_and_step(void *unused)
{
	ucontext_t *own = &preempted->own.context;

	(void)unused;
	CHECK(swapcontext(own, &preempted->resumer.context) == 0);
	set_trap_flag();
}

static void come_back_in_steps(struct fiber *fiber)
{
	pgc_stack_park(fiber->own.stack, leave_and_step, NULL);
	is_back = true;
}

static void a_fiber_may_be_preempted_as_it_resumes(void)
{
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO };

	CHECK(sigaddset(&action.sa_mask, SIGUSR1) == 0 && sigaction(SIGTRAP, &action, NULL) == 0);
	CHECK(sigaction(SIGUSR1,
			&(struct sigaction){ .sa_handler = preempt, .sa_flags = SA_RESTART },
			NULL) == 0);
	for (long step = 0; !has_stepped_through; step++) {
		for (int pauses = 0; pauses < 2; pauses++) {
			steps_left = step;
			is_back = false;
			preempted = fiber_new(BY_SWAPCONTEXT_PARKING, come_back_in_steps, 0);
			fiber_resume(preempted);
			pgc_collect_young();
			CHECK(preempted->own.stack->stillness == IS_SETTLED);
			fiber_resume(preempted);
			if (pauses)
				collect(pgc_collect);
			fiber_resume(preempted);
			CHECK(preempted->has_ended &&
			      preempted->own.stack->next_resumed != preempted->own.stack);
			fiber_free(preempted);
		}
	}
}
#endif

/* Races */

enum { CLIENTS = 24, FIBERS = 700, SERVERS = 2 };

/* On the stack of a client or a fiber. */
struct request {
	pthread_mutex_t lock;
	pthread_cond_t is_answered;
	struct chain *answer;
	bool may_go;
};

static struct request *requests[CLIENTS];
static struct fiber *fibers[FIBERS];
static struct chain *volatile *fiber_slots[FIBERS];

static void *ask_again_and_again(void *number)
{
	struct request request = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL,
				   false };

	pthread_mutex_lock(&request.lock);
	store_release(requests[(size_t)number], &request);
	for (long round = 0;; round++) {
		struct chain *own = new_chain(round);

		while (!request.may_go)
			pthread_cond_wait(&request.is_answered, &request.lock);
		check_chain(own, round);
		check_chain(request.answer, (long)number);
		request.answer = NULL;
		request.may_go = false;
	}
	return NULL;
}

static void receive_again_and_again(struct fiber *fiber)
{
	struct chain *volatile slot = NULL;

	fiber_slots[fiber->number] = &slot;
	for (long round = 0;; round++) {
		struct chain *own = new_chain(round);

		fiber_yield(fiber);
		check_chain(own, round);
		check_chain(slot, (long)fiber->number);
		slot = NULL;
	}
}

/* A first visit leaves the answer, and a later one wakes its receiver. */
static void *serve(void *number)
{
	unsigned int seed = (uintptr_t)number;

	while (!has_reached(END)) {
		size_t client = rand_r(&seed) % CLIENTS;
		size_t fiber =
			(size_t)rand_r(&seed) % (FIBERS / SERVERS) * SERVERS + (size_t)number;
		struct request *request = load_acquire(requests[client]);

		if (*fiber_slots[fiber])
			fiber_resume(fibers[fiber]);
		else
			*fiber_slots[fiber] = new_chain((long)fiber);
		if (rand_r(&seed) % 16 == 0)
			pgc_collect_young();
		if (!request || rand_r(&seed) % 4)
			continue;
		pthread_mutex_lock(&request->lock);
		if ((request->may_go = request->answer))
			pthread_cond_signal(&request->is_answered);
		else
			request->answer = new_chain((long)client);
		pthread_mutex_unlock(&request->lock);
		advance(NULL);
	}
	return NULL;
}

static void answers_race_with_pauses(void)
{
	pthread_t servers[SERVERS];

	for (size_t i = 0; i < FIBERS; i++)
		fiber_resume(fibers[i] =
				     fiber_new(BY_SWAPCONTEXT_PARKING, receive_again_and_again, i));
	for (size_t i = 0; i < CLIENTS; i++)
		spawn(ask_again_and_again, (void *)i);
	for (size_t i = 0; i < SERVERS; i++)
		servers[i] = spawn(serve, (void *)i);
	while (READ_ONCE(progress) < (in_guest() ? 100 : 1500)) {
		sleep_ms(10);
		pgc_collect();
	}
	reach_step(END);
	for (size_t i = 0; i < SERVERS; i++)
		join(servers[i]);
	CHECK(idle_reuses() > heap.collections * FIBERS / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IDLE_TEST(what_is_stored_into_an_idle_thread_lives),
		IDLE_TEST(what_is_stored_into_a_parked_fiber_lives),
		cmocka_unit_test(equal_words_are_reported_again),
		IDLE_TEST(a_thread_that_waits_again_is_scanned_again),
		IDLE_TEST(a_fiber_that_has_run_may_give_up_pages),
		IDLE_TEST(a_child_forgets_the_idle_threads),
		IDLE_TEST(an_idle_thread_may_fork),
#ifdef __x86_64__
		IDLE_TEST(a_fiber_may_be_preempted_as_it_resumes),
#endif
		IDLE_TEST(answers_race_with_pauses),
	};

	return run_suite(tests);
}
