// SPDX-License-Identifier: MIT
/* The ranges' lock guards all of this. */
#include "roots/handover.h"

#include "base/list.h"
#include "os/libc.h"
#include "os/os.h"
#include "os/signals.h"
#include "roots/ranges.h"
#include "thread/mutator.h"
#include "thread/stop_signal.h"

#include <stdlib.h>

USES_LIBC(pthread_create)

struct handover {
	struct tree_node node; /* in `unclaimed` */
	pthread_t thread;
	void *volatile value;
	struct root_range root; /* of `value` */
	struct thread_body body;
	unsigned int users; /* the creator, the thread, and whoever will join or detach it */
	uint64_t held_signals; /* blocked only until the thread is attached */
	bool awaits_listing, has_started, is_suspended;
	struct handover *next_deferred;
	struct handover *next_starting, **starting_link;
};

static __thread struct handover *own, *deferred;
static struct handover *starting;
static struct tree unclaimed = { .compare = compare_keys };

static void leave(struct handover *handover, unsigned int users)
{
	ranges_lock();
	handover->users -= users;

	bool is_last = !handover->users;

	if (is_last)
		root_ranges_remove(handover->root.memory.start);
	ranges_unlock();
	if (is_last)
		free(handover);
}

static void forget(void *item, void *unused)
{
	struct handover *handover = item;

	(void)unused;
	leave(handover, handover->users);
}

static void fork_child(void)
{
	bool is_listed = own && tree_find(&unclaimed, own) == own;

	if (is_listed)
		tree_remove(&unclaimed, own);
	tree_each(&unclaimed, forget, NULL);
	unclaimed.root = NULL;
	starting = NULL;
	if (is_listed)
		tree_add(&unclaimed, own);
}

static struct handover *new_handover(void *value, bool joinable, unsigned int other_users)
{
	struct handover *handover = calloc(1, sizeof(*handover));

	if (!handover)
		return NULL;
	handover->value = value;
	handover->root.memory =
		(struct range){ (uintptr_t)&handover->value, (uintptr_t)(&handover->value + 1) };
	handover->users = other_users + joinable;
	handover->awaits_listing = joinable;
	ranges_lock();
	mutator_hooks.fork_child = fork_child;

	bool is_added = root_ranges_add(&handover->root);

	ranges_unlock();
	if (is_added)
		return handover;
	free(handover);
	return NULL;
}

/*
 * Lists it under the id, if that is due. Creator and thread both call this, as either may be the
 * first to pass the id on. The first call comes before the thread runs any of the program's code,
 * which may free *thread.
 */
static void list_once(struct handover *handover, const pthread_t *thread)
{
	struct handover *former = NULL;

	ranges_lock();
	if (handover->awaits_listing) {
		handover->awaits_listing = false;
		handover->thread = *thread;
		former = tree_remove(&unclaimed, handover);
		tree_add(&unclaimed, handover);
	}
	ranges_unlock();
	/* The id's last owner was joined or detached past the interposers. */
	if (former)
		leave(former, 1);
}

/* For the creator, if it comes before the thread. */
static void note_starting(struct handover *handover, const pthread_t *thread)
{
	ranges_lock();
	if (!handover->has_started) {
		handover->thread = *thread;
		list_push(starting, handover, next_starting, starting_link);
	}
	ranges_unlock();
}

static void note_started(struct handover *handover)
{
	ranges_lock();
	handover->has_started = true;
	if (handover->starting_link)
		list_remove(handover, next_starting, starting_link);
	ranges_unlock();
}

bool handover_is_starting(pthread_t thread)
{
	ranges_lock();

	const struct handover *handover = starting;

	while (handover && !pthread_equal(handover->thread, thread))
		handover = handover->next_starting;
	ranges_unlock();
	return handover;
}

static void leave_own(void *handover)
{
	own = NULL;
	leave(handover, 1);
}

static void *take_value(struct handover *handover)
{
	void *value = handover->value;

	handover->value = NULL;
	return value;
}

static void *run_thread(void *data)
{
	struct handover *handover = data;
	void *result;

	/* Its creator may already have been told that it runs. */
	for (unsigned int tries = 0; mutator_attach_at_start(handover->held_signals) != 0;)
		if (!os_wait_for_memory(errno, &tries))
			fatal("%s", last_failure());
	list_once(handover, &(pthread_t){ pthread_self() });
	note_started(handover);
	own = handover;
	pthread_cleanup_push(leave_own, handover);
	if (handover->body.wrapper)
		result = handover->body.wrapper(handover->body.start, take_value(handover));
	else if (handover->body.start)
		result = handover->body.start(take_value(handover));
	else
		result = (void *)(intptr_t)handover->body.c11_start(take_value(handover));
	handover->value = result;
	pthread_cleanup_pop(true);
	return result;
}

static bool has_own_mask(const pthread_attr_t *attributes)
{
	sigset_t mask;

	return attributes && pthread_attr_getsigmask_np(attributes, &mask) == 0;
}

int handover_create_thread(pthread_t *thread, const pthread_attr_t *attributes,
			   struct thread_body body, void *argument)
{
	int detach_state = PTHREAD_CREATE_JOINABLE;

	if (attributes)
		pthread_attr_getdetachstate(attributes, &detach_state);

	bool joinable = detach_state == PTHREAD_CREATE_JOINABLE;
	struct handover *handover = new_handover(argument, joinable, 2);

	if (!handover)
		return EAGAIN;
	handover->body = body;

	/* The thread inherits this mask, so that no handler runs on it before it is attached. */
	uint64_t held = stop_signal_spare(stop_signal_blockable() & ~OS_URGENT_SIGNALS);
	uint64_t mask = os_mask_signals(SIG_BLOCK, held);

	handover->held_signals = has_own_mask(attributes) ? 0 : held & ~mask;

	int error = LIBC(pthread_create)(thread, attributes, run_thread, handover);

	os_mask_signals(SIG_SETMASK, mask);
	if (!error) {
		list_once(handover, thread);
		note_starting(handover, thread);
	}
	leave(handover, error ? 2 + joinable : 1);
	return error;
}

void handover_exit(void *result)
{
	if (own) {
		own->value = result;
	} else if (result) {
		/* The main thread, or one that started past the interposers. */
		struct handover *handover;

		for (unsigned int tries = 0; !(handover = new_handover(result, true, 0));)
			if (!os_wait_for_memory(ENOMEM, &tries))
				fatal("no memory to keep the result of a thread");
		list_once(handover, &(pthread_t){ pthread_self() });
	}
}

struct handover *handover_claim(pthread_t thread)
{
	ranges_lock();

	struct handover *handover = tree_remove(&unclaimed, &(struct handover){ .thread = thread });

	ranges_unlock();
	return handover;
}

void handover_put_back(struct handover *handover)
{
	if (!handover)
		return;
	ranges_lock();
	handover->awaits_listing = true;
	ranges_unlock();
	list_once(handover, &handover->thread);
}

void handover_release(struct handover *handover)
{
	if (handover && this_mutator.blocking) {
		handover->next_deferred = deferred;
		deferred = handover;
	} else if (handover) {
		leave(handover, 1);
	}
}

static struct handover *find_unclaimed(pthread_t thread)
{
	return tree_find(&unclaimed, &(struct handover){ .thread = thread });
}

void handover_set_suspended(pthread_t thread, bool is_suspended)
{
	ranges_lock();

	struct handover *handover = find_unclaimed(thread);

	if (handover)
		handover->is_suspended = is_suspended;
	ranges_unlock();
}

bool handover_is_suspended(pthread_t thread)
{
	ranges_lock();

	struct handover *handover = find_unclaimed(thread);
	bool is_suspended = handover && handover->is_suspended;

	ranges_unlock();
	return is_suspended;
}

void handover_release_deferred(void)
{
	while (deferred) {
		struct handover *handover = deferred;

		deferred = handover->next_deferred;
		leave(handover, 1);
	}
}
