// SPDX-License-Identifier: MIT
/* Threads and locks, as plain pthreads. Both are fixed objects: POSIX lets no mutex be moved. */
#include "engine.h"

#include <semaphore.h>
#include <string.h>

struct thread {
	enum kind kind;
	value procedure, result;
	struct engine *engine;
	sem_t has_ended;
	char message[MESSAGE_SIZE]; /* if there is no result */
};

struct lock {
	enum kind kind;
	pthread_mutex_t mutex;
};

static const pgc_type *thread_type;
static __thread struct thread *this_thread;

void threads_start(void)
{
	thread_type = must(PGC_TYPE(struct thread, procedure, result));
}

static void *run_thread(void *argument)
{
	struct thread *thread = this_thread = argument;

	engine_enter(thread->engine);
	thread->result = attempt(thread->procedure);
	memcpy(thread->message, engine->message, MESSAGE_SIZE);
	engine_free(engine);
	sem_post(&thread->has_ended);
	return NULL;
}

static value spawn(value *arguments)
{
	struct thread *thread = must(pgc_new_fixed(thread_type, 1));
	pthread_t id;

	thread->kind = THREAD;
	thread->procedure = arguments[0];
	thread->engine = engine_new();
	sem_init(&thread->has_ended, 0, 0);

	int error = pthread_create(&id, NULL, run_thread, thread);

	if (error) {
		engine_free(thread->engine);
		throw("cannot start a thread: %s", strerror(error));
	}
	pthread_detach(id);
	return thread;
}

static void *wait_for_end(void *has_ended)
{
	while (sem_wait(has_ended) != 0)
		;
	sem_post(has_ended); /* for the next to join */
	return NULL;
}

/* Returns the thread's result, or passes its error on. */
static value join(value *arguments)
{
	struct thread *thread = arguments[0];

	if (thread == this_thread)
		throw("a thread cannot join itself");
	pgc_blocking(wait_for_end, &thread->has_ended);
	if (!thread->result)
		rethrow(thread->message);
	return thread->result;
}

static value make_lock(value *arguments)
{
	struct lock *lock = must(pgc_new_fixed_bytes(sizeof(*lock)));

	(void)arguments;
	*lock = (struct lock){ LOCK, PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP };
	return lock;
}

static value with_lock(value *arguments)
{
	struct lock *lock = arguments[0];

	pthread_mutex_lock(&lock->mutex);

	value result = attempt(arguments[1]);

	pthread_mutex_unlock(&lock->mutex);
	if (!result)
		rethrow(engine->message);
	return result;
}

const struct builtin thread_builtins[] = {
	BUILTIN("spawn", spawn, CLOSURE),
	BUILTIN("join", join, THREAD),
	BUILTIN("make-lock", make_lock),
	BUILTIN("with-lock", with_lock, LOCK, CLOSURE),
	{ 0 },
};
