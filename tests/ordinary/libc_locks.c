// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default drop-in
/* What is kept for libc must not deadlock a pause: by the program's malloc, or in a vfork child. */
#include "beside.h"
#include "texts.h"

#include <link.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 300 };

void *__libc_malloc(size_t size);
void *__libc_realloc(void *block, size_t size);

static __thread volatile bool is_profiled;

static int pass(struct dl_phdr_info *object, size_t size, void *data)
{
	return !object && !size && data;
}

/* A heap profiler takes a backtrace, and for that the loader's lock. */
static void profile(void)
{
	if (is_profiled) {
		usleep(200);
		dl_iterate_phdr(pass, NULL);
	}
}

void *malloc(size_t size)
{
	profile();
	return __libc_malloc(size);
}

/* The array has moved, and `environ` does not say so yet. */
void *realloc(void *block, size_t size)
{
	void *moved = __libc_realloc(block, size);

	profile();
	return moved;
}

static bool streams(void)
{
	bool is_right = true;

	is_profiled = true;
	for (int i = 0; i < ROUNDS; i++)
		is_right &= fclose(fmemopen(new_text("memory"), TEXT_SIZE, "r")) == 0;
	return is_right;
}

static bool variables(void)
{
	char name[TEXT_SIZE];
	bool is_right = putenv(new_lone_text("KEPT=kept")) == 0;

	wipe_stack();
	is_profiled = true;
	for (int i = 0; i < ROUNDS; i++) {
		snprintf(name, sizeof(name), "V%d", i);
		is_right &= setenv(name, "set", 1) == 0;
	}
	return is_right && !check_text("putenv", getenv("KEPT"), "kept");
}

static void *give_back(void *text)
{
	return text;
}

static bool threads(void)
{
	bool is_right = true;

	for (int i = 0; i < ROUNDS; i++) {
		pthread_t thread;
		void *text;

		is_right &= pthread_create(&thread, NULL, give_back, new_text("argument")) == 0 &&
			    pthread_join(thread, &text) == 0 &&
			    !check_text("result", text, "argument");
	}
	return is_right;
}

static int run_child(void *stream)
{
	usleep(200);
	return setenv("CHILD", "set", 1) || fclose(stream);
}

static bool children(void)
{
	static char stack[256 << 10] __attribute__((aligned(16)));

	is_profiled = false;
	for (int i = 0; i < ROUNDS; i++) {
		int status;
		pid_t child = clone(run_child, stack + sizeof(stack),
				    CLONE_VM | CLONE_VFORK | SIGCHLD, fopen("/dev/null", "r"));

		if (waitpid(child, &status, 0) != child || status)
			return false;
	}
	return true;
}

static bool all(void)
{
	return streams() && variables() && threads() && children();
}

int main(void)
{
	start();
	alarm(60);
	return run_beside_collections(&(struct side_case)NAMED(all), 1);
}
