/* SPDX-License-Identifier: MIT */
/* A process has one heap, so each case that needs one runs in a child process. */
#pragma once
#include "cli/check.h"
#include "support/suite.h"

#include <sys/types.h>

/* The library has a function named fail. */
#undef fail
#undef fail_msg
#define fail_msg(format, ...) (print_error(format "\n", ##__VA_ARGS__), _fail(__FILE__, __LINE__))

struct outcome {
	int status; /* as from waitpid; a child that hangs is killed */
	char output[8192]; /* the end of what it wrote to stderr */
};

/* Runs body() in a child, after pgc_init(options) unless `options` is NULL. */
struct outcome run_child(const char *options, void (*body)(void));

/* Fails the test, with the child's output, unless the child ends well. */
void expect_success(const char *options, void (*body)(void));

/* The same for a child that is not root, whether or not the test is. It starts in BUILD_DIR. */
void expect_success_without_privilege(const char *options, void (*body)(void));
/* If this is root, it becomes a user who has no capability. */
void drop_privilege(void);

/* For a child that has forked: checks that its own child ends well. */
void await_child(pid_t child);

/* On each collector, on the barrier that `auto` picks. */
void expect_success_on_each_collector(const char *options, void (*body)(void));
/* The same for a body that calls pgc_init itself. */
void expect_success_with_each_in_environment(void (*body)(void));

/*
 * For cases about roots. Only `uffd` gives those cards, so the guest that has it picks that. Beyond
 * that only z's read barrier makes a kernel matter to them, so guests leave the other moving
 * collectors to the host.
 */
void expect_roots_kept(const char *options, void (*body)(void));
void expect_roots_kept_on_each_collector(const char *options, void (*body)(void));

bool in_guest(void);
/* Emulation is too slow to repeat what no kernel can change. */
void skip_in_guest(void);
/* Skips the test on the host. The reason follows the word "this". */
void need_guest(const char *reason);
/* Emulation is slow, so some suites give each guest only sticky and this one of cms and g1. */
const char *guest_collector(void);

/* From now on the system call fails with EPERM, in every thread and in children. */
void refuse_system_call(long number);

void sleep_ms(unsigned int ms);

/* Overwrites dead frames, so that no stale pointer there pins an object. */
void scrub_stack(void);
