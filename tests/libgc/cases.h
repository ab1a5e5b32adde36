/* SPDX-License-Identifier: MIT */
/*
 * A case is a small program of its own: it runs in a fresh process, in which the collector has not
 * started. It passes by returning, unless its attributes ask for another end.
 */
#pragma once
#include "libgc/check.h"

#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
/* Old programs set the variables, so the suite must too. */
#define GC_ATTR_DEPRECATED
#include <gc/gc.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>

#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define no_inline __attribute__((noinline))

struct test_case {
	const char *name;
	void (*body)(void);
	const char *environment; /* NAME=VALUE, separated by spaces */
	const char *options; /* added to PAGEGC_OPTIONS */
	const char *prints; /* a part of its output, on either stream */
	bool is_silent;
	bool dies; /* by a signal, or with a status other than 0 */
	bool only_pagegc;
};

void add_case(const struct test_case *added);

#define CASE(case_name, ...)                                                \
	static void case_name(void);                                        \
	__attribute__((constructor)) static void add_##case_name(void)      \
	{                                                                   \
		static const struct test_case added = { .name = #case_name, \
							.body = case_name,  \
							__VA_ARGS__ };      \
		add_case(&added);                                           \
	}                                                                   \
	static void case_name(void)

bool on_pagegc(void);

/* A figure that `pagegc stat --json` shows for this process. */
unsigned long pagegc_figure(const char *key);

/* What a callback shares with other threads, or with code that seems unable to see it. */
typedef _Atomic size_t counter;

void wait_until_reaches(const counter *value, size_t wanted);
void wait_for_success(pid_t child);
void *do_nothing(void *unused);
pthread_t start_thread(void *(*body)(void *), void *argument);
void *join_thread(pthread_t thread);
/* Runs some threads to their ends. Each gets its own `share` of the slots. */
void share_among_threads(void *(*body)(void *), void *volatile *slots, size_t count, size_t share);

/* A word in the heap may look like an address by chance, so garbage is judged by the batch. */
enum { BATCH = 200, MOST = BATCH * 3 / 4, ITEM_SIZE = 64 };

/* The first two words are the case's own; a pattern fills the rest. */
struct item {
	void *first, *second;
	uintptr_t pattern[];
};

struct plan {
	void *slots; /* if not NULL, gets a pointer to each item */
	size_t stride; /* of the slots, in words; 1 if not given */
	size_t offset; /* added to those pointers */
	size_t size; /* ITEM_SIZE if not given */
	void *(*allocate)(size_t size); /* GC_malloc if not given */
	void (*each)(struct item *item, size_t index);
};

/* In memory from malloc: it watches its items through disappearing links, and keeps none alive. */
struct batch;

struct batch *batch_from(struct plan plan);
#define new_batch(...) batch_from((struct plan){ __VA_ARGS__ })

struct item *item_at(const struct batch *batch, size_t index);
size_t items_left(const struct batch *batch);
bool is_intact(const struct item *item, size_t size);

/* Through automatic and explicit collections, every item stays as it was. */
void expect_kept(const struct batch *batch);
/* One explicit collection finds most of them dead. */
void expect_dropped(const struct batch *batch);

void collect(void);
/* Makes garbage until the collector has run of its own accord. */
void collect_by_allocating(void);
void make_garbage(size_t bytes);

/* Holds the object from static data, and collects, which makes it old where there are ages. */
void *make_old(void *object);
/* Such an object, with room for a batch. */
void **old_slots(void);
bool is_filled(const void *memory, int byte, size_t size);
