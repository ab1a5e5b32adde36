/* SPDX-License-Identifier: MIT */
/* The module's tests speak its ABI directly, as root in a guest, without the library. */
#pragma once
#include "kmod/pagegc_abi.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define PAGE ((size_t)4096)
#define MIB ((size_t)1 << 20)
#define TABLE_PAGES ((size_t)512)
#define NOBODY 65534 /* a user and a group */
#define LAST_ADVICE 25 /* of madvise */
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Every case runs in a process of its own, which a failed check ends. */
#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
#define CHECK_ERRNO(call, error) CHECK((long)(call) == -1 && errno == (error))
__attribute__((noreturn)) void check_failed(const char *file, int line, const char *condition);

struct test_case {
	const char *name;
	void (*body)(void);
	bool write_protect;
};

/* clang-format off */
#define DIRTY_BITS(body) { #body, body, false }
#define PROTECTED(body) { #body " (write-protected)", body, true }
/* clang-format on */
#define BOTH_MODES(body) DIRTY_BITS(body), PROTECTED(body)

/* Runs the cases, or those that match the pattern if there is one. */
int run_cases(const struct test_case *cases, size_t count, const char *pattern);

/* Set for each case. */
extern int device;
extern bool write_protect;

struct heap {
	char *start;
	size_t pages;
	uint64_t *bitmap; /* of the last harvest */
};

/* Untouched anonymous memory, aligned to a page table. */
char *reserve(size_t pages);
struct heap heap_at(char *start, size_t pages);
struct heap heap_new(size_t pages);
/* All but its first 2 MiB may have them. */
struct heap heap_with_huge_pages(char *start, size_t pages);
void heap_free(struct heap heap);

static inline volatile uint64_t *word(struct heap heap, size_t page)
{
	return (volatile uint64_t *)(heap.start + page * PAGE);
}

static inline struct pagegc_range page_range(struct heap heap, size_t first, size_t count)
{
	return (struct pagegc_range){ (uintptr_t)word(heap, first), count * PAGE };
}

static inline bool reported(struct heap heap, size_t page)
{
	return heap.bitmap[page / 64] >> page % 64 & 1;
}

/* Writes base + n to each page n, and checks that. */
void fill(struct heap heap, uint64_t base);
bool is_filled(struct heap heap, uint64_t base);

/* These return what ioctl does. */
struct pagegc_harvest harvest_call(struct heap heap, const struct pagegc_range *ranges,
				   size_t count);
int try_harvest(struct heap heap, size_t first, size_t count, uint64_t flags);
int on_pages(unsigned long request, struct heap heap, size_t first, size_t count);
int adopt(struct heap heap);

/* Harvests the whole heap, and returns the number of pages reported. */
size_t harvest(struct heap heap);
size_t count_reported(struct heap heap);
struct pagegc_status status_of(struct heap heap);

/* The calling thread's page faults so far. */
long faults_taken(void);
/* Makes the kernel hold these pages until the pipe, whose reading end is returned, is drained. */
int pin_in_pipe(struct heap heap, size_t first, size_t count);

void move_to_cpu(int cpu);
pid_t fork_checked(void);
pthread_t start_thread(void *(*body)(void *), void *argument);
/* A child's exit code, or minus the signal that ended it. */
int outcome_of(pid_t child);
/* The signal that a read of this address raises in a child, or 0. */
int signal_from_reading(const volatile void *address);

void write_file(const char *path, const char *text);
/* The number after `label` in a file. */
size_t figure_in(const char *path, const char *label);
uint64_t next_random(uint64_t *state);

/* tests/module/run puts all suites but the last under this cgroup. */
#define CGROUP "/sys/fs/cgroup/module"
#define LIMITED CGROUP "/limited"
/* Moves this process to LIMITED. */
void join_cgroup(const char *memory_max);
