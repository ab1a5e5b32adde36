// SPDX-License-Identifier: MIT
/*
 * A program for libgc. It builds the graph that test_contents.py knows, in which sizes tell the
 * objects apart, and waits. The line "fill" makes it exhaust the heap.
 */
#define GC_THREADS
#include <gc/gc.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINKS = 100, COLLECTIONS = 20 };

static void *volatile list, *volatile typed, *volatile marked;
static void **outside; /* from malloc: for the mark procedure, push_other_roots and GC_add_roots */
static int starts;
static pid_t process;

static char *new_text(const char *text)
{
	return strncpy(GC_MALLOC_ATOMIC(100), text, 100);
}

static struct GC_ms_entry *mark(GC_word *object, struct GC_ms_entry *top, struct GC_ms_entry *limit,
				GC_word argument)
{
	/* Under barrier=mprotect, a page that no pause has stored to is read-only. */
	if (getpid() != process)
		*(GC_word *)list = argument;
	return GC_MARK_AND_PUSH(outside[0], top, limit, (void **)object);
}

static void push(void)
{
	GC_push_all(&outside[1], &outside[2]);
}

static void count_start(void)
{
	starts++;
}

static void *build(void *unused)
{
	GC_descr second_word = GC_make_descriptor((GC_word[]){ 2 }, 2);
	unsigned int kind =
		GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark), 0), 0, 1);
	void **object;

	for (int i = 0; i < LINKS; i++) {
		object = GC_MALLOC(40);
		object[2] = list;
		list = object;
	}
	marked = object = GC_MALLOC_UNCOLLECTABLE(72);
	object[0] = new_text("by uncollectable");
	marked = GC_generic_malloc(56, (int)kind);
	outside[0] = new_text("by procedure");
	outside[1] = new_text("pushed");
	outside[2] = new_text("in a range");
	typed = object = GC_malloc_explicitly_typed(24, second_word);
	object[1] = new_text("described");
	for (int i = 0; i < COLLECTIONS; i++)
		GC_gcollect();
	object[0] = new_text("dead");
	new_text("dead");
	return unused;
}

int main(void)
{
	char line[16] = "";
	pthread_t thread;

	process = getpid();
	GC_INIT();
	outside = calloc(3, sizeof(*outside));
	GC_add_roots(&outside[2], &outside[3]);
	GC_set_push_other_roots(push);
	pthread_create(&thread, NULL, build, NULL);
	pthread_join(thread, NULL);
	GC_set_start_callback(count_start);
	puts("done");
	fflush(stdout);
	if (!fgets(line, sizeof(line), stdin))
		return starts;
	for (void **next; (next = GC_MALLOC(100000)); list = next)
		*next = list;
	puts("full");
	return 0;
}
