// SPDX-License-Identifier: MIT
/* Stopping the world, from both sides. */
#include "thread/stop.h"
#include "barrier/barrier.h"
#include "base/list.h"
#include "os/os.h"
#include "os/sanitizer.h"
#include "os/signals.h"
#include "os/spinlock.h"
#include "os/tls.h"
#include "thread/cursors.h"
#include "thread/stop_signal.h"
#include "thread/suspension.h"

/* Longer than an idle CPU takes to wake: if ours slept meanwhile, it would have to wake too. */
#define SPIN_NS (100 * NS_PER_US)
#define RETRY_NS (50 * NS_PER_US)
#define RESEND_NS (100 * NS_PER_MS)
#define COMPLAIN_NS (5 * NS_PER_SECOND)

static struct {
	uint32_t awaited; /* threads that were asked and have not stopped; a futex */
	pid_t last;
	uint32_t resumes; /* a futex */
	uint32_t sleepers; /* on `resumes`, or about to be */
	uint64_t count;
	struct mutator *leader; /* while a stop is in progress */
	uint64_t leaders_mask;
	unsigned int cpus;
} stop cache_aligned;

struct mutator *active_mutators;

/*
 * The way from idle to active. A stop closes it, and then owns the list and the states of idle
 * threads. The lock's holder has its signals blocked, or is about to lead a stop.
 */
static struct {
	struct spinlock lock;
	bool is_closed;
	size_t idle; /* threads; it grows only in a stop */
} gate cache_aligned;

static void add_active(struct mutator *mutator)
{
	list_push(active_mutators, mutator, next_active, active_link);
}

static void remove_active(struct mutator *mutator)
{
	list_remove(mutator, next_active, active_link);
}

static void end_idling(struct mutator *mutator)
{
	add_active(mutator);
	/* Release: whoever reads 0 may use the list without the lock. */
	store_release(gate.idle, gate.idle - 1);
}

void stop_set_active(bool is_active)
{
	void (*change)(struct mutator *) = is_active ? add_active : remove_active;

	/* The heap lock keeps stops away, so only idle threads contend. Masks cost system calls. */
	if (!load_acquire(gate.idle) && !barrier_of_threads) {
		change(&this_mutator);
		return;
	}

	uint64_t mask = os_mask_signals(SIG_BLOCK, stop_signal_blockable());

	(is_active ? barrier_thread_enters : barrier_thread_leaves)(NULL);
	spin_lock(&gate.lock);
	change(&this_mutator);
	spin_unlock(&gate.lock);
	os_mask_signals(SIG_SETMASK, mask);
}

void stop_make_active(struct mutator *mutator)
{
	if (mutator->active_link)
		return;
	end_idling(mutator);
	WRITE_ONCE(mutator->state, MUTATOR_HELD);
}

static void pass_gate(void)
{
	spin_lock(&gate.lock);
	if (!load_acquire(gate.is_closed) && READ_ONCE(this_mutator.state) == MUTATOR_IDLE) {
		end_idling(&this_mutator);
		WRITE_ONCE(this_mutator.state, MUTATOR_PARKED);
	}
	spin_unlock(&gate.lock);
}

static void close_gate(void)
{
	spin_lock(&gate.lock);
	WRITE_ONCE(gate.is_closed, true);
	spin_unlock(&gate.lock);
}

static bool change_state(struct mutator *mutator, enum mutator_state from, enum mutator_state to)
{
	return __atomic_compare_exchange_n(&mutator->state, &from, to, false, __ATOMIC_SEQ_CST,
					   __ATOMIC_SEQ_CST);
}

static bool is_parked(void)
{
	enum mutator_state state = READ_ONCE(this_mutator.state);

	return state == MUTATOR_PARKED || state == MUTATOR_HELD || state == MUTATOR_IDLE;
}

/* With signals blocked. */
static void sleep_until_resumed(void)
{
	/* Either world_resume sees this sleeper, or the sleeper sees all that it did. */
	__atomic_add_fetch(&stop.sleepers, 1, __ATOMIC_SEQ_CST);
	for (;;) {
		uint32_t resumes = __atomic_load_n(&stop.resumes, __ATOMIC_SEQ_CST);

		if (READ_ONCE(this_mutator.state) == MUTATOR_IDLE)
			pass_gate();
		if (change_state(&this_mutator, MUTATOR_PARKED, MUTATOR_RUNNING))
			break;
		os_futex_wait(&stop.resumes, resumes, OS_FOREVER);
	}
	__atomic_sub_fetch(&stop.sleepers, 1, __ATOMIC_RELAXED);
}

static void on_stop_signal(void *ucontext)
{
	struct mutator *self = &this_mutator;
	struct context context;

	if (load_acquire(self->state) != MUTATOR_ASKED) {
		suspension_interrupt_wait(ucontext);
		return;
	}
	context_from_signal(&context, ucontext);
	if (pgc_thread_buffer.busy) {
		/* Its next allocation then takes the slow path, and stops there unprompted. */
		cursors_hide();
		WRITE_ONCE(self->declined, true);
		return;
	}

	/* The thread may be on its way to park. */
	const struct context *outer_context = self->context;
	uintptr_t outer_root = self->lowest_root;
	bool had_left = barrier_thread_has_left;

	KEEP_ERRNO;
	barrier_thread_leaves(ucontext);
	/*
	 * From the kernel's frame upwards lie all the registers, the red zone and the stack. Its
	 * gaps have the words of earlier calls, which would keep dead objects.
	 */
	context_clear_padding(&context);
	stop_describe(&context, self->transfer, (uintptr_t)ucontext);
	WRITE_ONCE(stop.last, self->tid);
	store_release(self->state, MUTATOR_HELD);
	if (__atomic_sub_fetch(&stop.awaited, 1, __ATOMIC_ACQ_REL) == 0)
		os_futex_wake_all(&stop.awaited);
	sleep_until_resumed();
	self->context = outer_context;
	self->lowest_root = outer_root;
	if (!had_left)
		barrier_thread_enters(ucontext);
	suspension_check();
}

static void send_signal(const struct mutator *mutator, pid_t process)
{
	/* A full queue of real-time signals is no error: the signal is sent again. */
	if (stop_signal_send(process, mutator->tid) != 0 && errno != EAGAIN)
		fatal("cannot stop thread %d, which is still attached: %s", mutator->tid,
		      errno == ESRCH ? "it ended behind the C library's back" :
				       "rt_tgsigqueueinfo is refused");
}

void stop_if_asked(void)
{
	if (likely(READ_ONCE(this_mutator.state) != MUTATOR_ASKED))
		return;
	stop_signal_unblock();
	if (READ_ONCE(this_mutator.state) == MUTATOR_ASKED)
		send_signal(&this_mutator, getpid());
}

/* Volatile, so that a signal handler finds the rest set only while there is a context. */
void stop_describe(const struct context *context, const struct transfer *transfer,
		   uintptr_t lowest_root)
{
	volatile struct mutator *self = &this_mutator;

	self->stillness = HAS_RUN;
	self->context = context;
	self->transfer = transfer;
	self->lowest_root = lowest_root;
	self->fake_stack = sanitizer_fake_stack();
}

/*
 * Returns false where no pause is waiting: if a signal handler has detached the thread, and in a
 * child that was copied from an asked thread and ran no fork handlers.
 */
static no_inline bool sit_out_pause(void)
{
	KEEP_ERRNO;
	if (READ_ONCE(this_mutator.state) == MUTATOR_DETACHED || gettid() != this_mutator.tid)
		return false;
	stop_if_asked();
	return true;
}

static void park(void)
{
	while (!change_state(&this_mutator, MUTATOR_RUNNING, MUTATOR_PARKED) && sit_out_pause())
		;
}

void stop_park(const struct context *context, const struct transfer *transfer)
{
	stop_describe(context, transfer, context->sp);
	barrier_thread_leaves(NULL);
	park();
}

void stop_unpark(void)
{
	volatile struct mutator *self = &this_mutator;

	if (unlikely(!change_state(&this_mutator, MUTATOR_PARKED, MUTATOR_RUNNING)) &&
	    is_parked()) {
		/* A handler that jumped out of the sleep would leave a sleeper counted. */
		uint64_t mask = os_mask_signals(SIG_BLOCK, stop_signal_blockable());

		sleep_until_resumed();
		os_mask_signals(SIG_SETMASK, mask);
	}
	/* First, since a handler that finds no context runs the program's code at once. */
	barrier_thread_enters(NULL);
	self->transfer = NULL;
	self->context = NULL;
	suspension_check();
}

struct parking {
	const struct context *context;
	const struct transfer *transfer;
	uintptr_t lowest_root;
	bool is_parked, is_blocking, had_left;
};

/* Never inlined: it may run on another thread than its caller began on. */
static no_inline void resume_parking(const struct parking *parking)
{
	if (parking->is_blocking)
		cursors_hide();
	WRITE_ONCE(this_mutator.blocking, parking->is_blocking);
	stop_describe(parking->context, parking->transfer, parking->lowest_root);
	if (parking->had_left)
		barrier_thread_leaves(NULL);
	if (parking->is_parked)
		park();
}

/* The handler may never return, or return on another thread, or to another place. */
static no_inline void run_unparked(signal_handler *handler, int number, siginfo_t *info,
				   void *ucontext)
{
	volatile struct mutator *self = &this_mutator;
	struct parking parking = { self->context, self->transfer, self->lowest_root,
				   is_parked(),	  self->blocking, barrier_thread_has_left };
	struct context before, after;

	self->blocking = false;
	stop_unpark();
	context_from_signal(&before, ucontext);
	handler(number, info, ucontext);
	context_from_signal(&after, ucontext);
	if (after.pc == before.pc && after.sp == before.sp)
		resume_parking(&parking);
}

/*
 * glibc 2.41 ignores its signal for cancellation if that finds the thread in a handler, and a wait
 * that is then restarted sleeps on. A pause holds handlers up, which makes that likely. So the
 * signal is sent again, to arrive in the interrupted code when the return from the handler unblocks
 * it.
 */
static no_inline void repeat_cancellation(void)
{
	KEEP_ERRNO;
	os_mask_signals(SIG_BLOCK, os_signal_bit(OS_SIGCANCEL));
	os_system_call(SYS_tgkill, getpid(), gettid(), OS_SIGCANCEL, 0, 0, 0);
}

void stop_run_handler(signal_handler *handler, int number, siginfo_t *info, void *ucontext)
{
	if (READ_ONCE(this_mutator.context) && READ_ONCE(stop.leader) != &this_mutator)
		run_unparked(handler, number, info, ucontext);
	else
		handler(number, info, ucontext);
	if (unlikely(tls_cancellation_is_due()))
		repeat_cancellation();
}

/* Returns whether the thread had to be signalled. *process is 0 until one has to be. */
static bool ask(struct mutator *mutator, pid_t *process)
{
	WRITE_ONCE(mutator->declined, false);
	while (!change_state(mutator, MUTATOR_PARKED, MUTATOR_HELD)) {
		if (!*process) {
			stop_signal_check();
			*process = getpid();
		}
		if (change_state(mutator, MUTATOR_RUNNING, MUTATOR_ASKED)) {
			send_signal(mutator, *process);
			return true;
		}
	}
	return false;
}

static void complain(const struct mutator *mutator)
{
	print_notice("still waiting for thread %d to stop; %s", mutator->tid,
		     READ_ONCE(mutator->buffer->busy) ?
			     "a signal handler interrupted its allocation" :
			     "it may have blocked the stop signal by a direct system call");
}

static void await_threads(pid_t process, bool spare_cpu)
{
	uint64_t start = os_now_ns(), resent = start;
	bool complained = false;
	unsigned int steps = 0;
	uint32_t awaited;

	while (spare_cpu && READ_ONCE(stop.awaited) && os_now_ns() - start < SPIN_NS)
		os_spin(&steps);
	while ((awaited = load_acquire(stop.awaited))) {
		/* A thread that declined needs time to move on before it is signalled again. */
		os_futex_wait(&stop.awaited, awaited, RETRY_NS + (os_now_ns() - start) / 64);

		uint64_t now = os_now_ns();
		bool resend = now - resent > RESEND_NS;
		bool overdue = !complained && now - start > COMPLAIN_NS;

		if (resend) {
			stop_signal_check();
			resent = now;
		}
		for_each_active_mutator(mutator) {
			if (READ_ONCE(mutator->state) != MUTATOR_ASKED)
				continue;
			if (__atomic_exchange_n(&mutator->declined, false, __ATOMIC_RELAXED) ||
			    resend)
				send_signal(mutator, process);
			if (resend)
				stop_signal_send_former(process, mutator->tid);
			if (overdue)
				complain(mutator);
		}
		complained |= overdue;
	}
}

pid_t world_stop(void)
{
	ASSERT(this_mutator.context && !stop.leader);
	ranges_lock();
	/* Only now: the system's libgc may have suspended a thread that holds one of our locks. */
	stop.leaders_mask = stop_signal_was_given_up() ?
				    os_mask_signals(SIG_BLOCK, os_signal_bit(SIGPWR)) :
				    UINT64_MAX;
	barrier_thread_leaves(NULL);
	WRITE_ONCE(stop.leader, &this_mutator);
	WRITE_ONCE(stop.last, 0);
	close_gate();
	if (mutators->next) {
		/* Too high until every thread is asked, so that none takes itself for the last. */
		uint32_t unasked = INT32_MAX;
		pid_t process = 0;

		WRITE_ONCE(stop.awaited, unasked);
		for_each_active_mutator(mutator)
			if (mutator != &this_mutator)
				unasked -= ask(mutator, &process);
		if (__atomic_sub_fetch(&stop.awaited, unasked, __ATOMIC_ACQ_REL))
			await_threads(process, INT32_MAX - unasked < stop.cpus);
	}
	WRITE_ONCE(stop.count, stop.count + 1);
	return READ_ONCE(stop.last);
}

/* A pause then has nothing to do for it, until it runs or another thread writes to its roots. */
static bool may_idle(const struct mutator *mutator)
{
	return mutator->stillness == IS_SETTLED && !mutator->buffer->end;
}

static void wake_sleepers(void)
{
	__atomic_add_fetch(&stop.resumes, 1, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&stop.sleepers, __ATOMIC_SEQ_CST))
		os_futex_wake_all(&stop.resumes);
}

void world_resume(void)
{
	ASSERT(stop.leader);
	WRITE_ONCE(stop.leader, NULL);
	for_each_active_mutator(mutator) {
		if (mutator == &this_mutator)
			continue;
		if (may_idle(mutator)) {
			remove_active(mutator);
			WRITE_ONCE(gate.idle, gate.idle + 1);
		}
		store_release(mutator->state, mutator->active_link ? MUTATOR_PARKED : MUTATOR_IDLE);
	}
	store_release(gate.is_closed, false);
	ranges_unlock();
	wake_sleepers();
	barrier_thread_enters(NULL);
	if (!(stop.leaders_mask & os_signal_bit(SIGPWR)))
		os_mask_signals(SIG_UNBLOCK, os_signal_bit(SIGPWR));
}

/* The gate holds an idle thread. */
bool stop_one(struct mutator *mutator)
{
	pid_t process = 0;

	close_gate();
	WRITE_ONCE(stop.awaited, 1);
	if (!mutator->active_link || !ask(mutator, &process))
		return false;
	await_threads(process, stop.cpus > 1);
	return true;
}

void stop_release_one(struct mutator *mutator)
{
	if (mutator->active_link)
		store_release(mutator->state, MUTATOR_PARKED);
	store_release(gate.is_closed, false);
	wake_sleepers();
}

void stop_interrupt(const struct mutator *mutator)
{
	stop_signal_check();
	send_signal(mutator, getpid());
	stop_signal_send_former(getpid(), mutator->tid);
}

void world_each_buffer(void (*visit)(struct pgc_buffer *buffer))
{
	for_each_active_mutator(mutator)
		visit(mutator->buffer);
}

uint64_t stop_count(void)
{
	return READ_ONCE(stop.count);
}

bool stop_in_progress(void)
{
	return READ_ONCE(stop.leader);
}

bool stop_has_sleepers(void)
{
	return READ_ONCE(stop.sleepers);
}

void stop_fork_child(void)
{
	spin_unlock(&gate.lock);
	active_mutators = NULL;
	gate.idle = 0;
	if (mutators)
		add_active(&this_mutator);
	/* It has forked in a blocking region, and must not join the list a second time. */
	change_state(&this_mutator, MUTATOR_IDLE, MUTATOR_PARKED);
	stop.sleepers = 0;
	stop.count++;
}

int stop_init(void)
{
	cpu_set_t cpus;

	stop.cpus = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;
	return stop_signal_install(on_stop_signal);
}
