/* SPDX-License-Identifier: MIT */
/* What the files of this folder do for each other. */
#pragma once
#include "heap/cell_table.h"
#include "libgc/abi.h"
#include "roots/roots.h"

/* start.c */

extern bool has_started;
/* 1 if a pointer just past an object must keep it alive. */
extern size_t extra_bytes;

/* Under the heap lock: takes in what the program has assigned to variables. */
void apply_variables(void);

/* report.c */

extern int log_descriptor;
/* The program is being told of a fatal error. */
extern bool is_aborting;

void read_report_settings(void);
/* Under the heap lock, after a pause. */
void dump_if_regular(void);

void warn_client(const char *format, GC_word argument);
__attribute__((noreturn, format(printf, 1, 2))) void abort_client(const char *format, ...);

/* allocate.c */

/* The next small cell of the thread's hole, or NULL. */
static force_inline void *take_inline(unsigned int kind, size_t size)
{
	unsigned int size_class = cell_class_of(size);

	return pgc_bump_cursor(
		(kind * CELL_CLASSES + size_class) * CELL_CURSOR_SIZE,
		&(struct pgc_type_head){ .cell_size = cells.class_size[size_class] });
}

/* The cell around an address that the program has passed to `call`. */
static force_inline struct range cell_at(void *object, const char *call)
{
	struct range cell = cell_around((uintptr_t)object);

	if (unlikely(!cell.start))
		abort_client("%s: %p is not in an object of the collector, or has been freed", call,
			     object);

	uintptr_t start = predicted((uintptr_t)object, cell.start);

	return (struct range){ start, start + cell_page_of(start)->granules * CELL_GRANULE };
}

/* For when take_inline fails: a small cell that the thread has without a lock, or NULL. */
void *take_from_next_hole(unsigned int kind, size_t size);
/* Adds no byte, and fails without GC_oom_fn. `callers_sp` is for world_leave_frames, or NULL. */
void *allocate_exactly(unsigned int kind, size_t size, void *callers_sp);
void *out_of_memory(size_t size);
/* Copies the text to a new object, or sets errno if that is NULL. */
char *finish_string(char *copy, const char *text, size_t length);

/* leaks.c */

/* With no lock: GC_free of a collectable cell, while GC_find_leak is set. */
void free_for_leak_check(struct range cell);
/* In a pause, before and after weak processing. */
void find_leaks(bool only_young);
void forget_dead_leaks(bool only_young);

/* marks.c */

/* Under the heap lock, after a pause: a warning may call malloc, so none is given in one. */
void warn_of_late_marks(void);

/* kinds.c */

void define_own_kinds(void);
void check_kind(int kind);
const char *kind_name(unsigned int kind);
void scan_client_cell(struct range cell, struct root_visitor *visitor);

/* roots.c */

/* Before threads stop, since the program's filter may take their locks. */
void ask_about_static_data(void);
/*
 * The rest are for pauses. This one calls `announce` and then the program's push_other_roots, and
 * keeps what the program reports meanwhile for the rest of the pause.
 */
void gather_other_roots(void (*announce)(void));
bool is_gathering_roots(void);
bool scan_all_roots(struct root_visitor *visitor, bool only_young);
void scan_finalizer_queue(struct root_visitor *visitor);

/* Where GC_push_all and the like report to; NULL unless the program is being asked. */
extern struct root_visitor *pushing_to;

static inline void report_value(struct root_visitor *visitor, uintptr_t value)
{
	if (range_contains(visitor->bounds, value))
		visitor->visit(visitor, (struct range){ value - 1, value + 1 });
}

/* toggles.c */

/* Under the heap lock, before a pause. */
void ask_about_toggles(void);

/* disclaim.c */

/* With no lock: GC_free, for a kind that has a disclaim procedure. */
void free_disclaimable(struct range cell);

/* finalizers.c */

struct finalizer_closure {
	GC_finalization_proc function;
	void *data;
};

/* Under the heap lock, after a pause. */
void announce_finalizers(void);

extern bool finalizers_are_ready;
/* With no lock: runs them, or tells the program. Returns whether any ran. */
bool attend_to_finalizers(void);
/* The thread has given an object a finalizer, which may be all that closes a descriptor. */
void watch_descriptors(void);
/* The thread has found descriptors low, and its next allocation is to collect for them. */
extern __thread bool owes_descriptors;
void relieve_descriptors(void);

/* threads.c */

/* Attaches the calling thread, which is in no blocking region, and gives it its cache. */
void enter_heap(void);
/* In a pause. */
void note_main_stack(void);
void correct_stack_pointers(struct root_visitor *visitor);
void notify_thread_events(int event);

/* pace.c */

extern size_t new_finalizers; /* since the last pause */
/* GC_expand_hp and GC_INITIAL_HEAP_SIZE have promised so much. */
extern size_t heap_floor;
/* Under the heap lock. */
void apply_sizes(void);
/* Without the heap lock, their answers are only hints. */
bool wants_young(void);
bool wants_marking(void);
bool awaits_finalizers(void);
/* In a pause: processes links and finalizers, and decides how soon the next marking comes. */
void process_and_pace(bool only_young);
/* For a thread that allocates, with no lock: ends a cycle that chains have long waited for. */
void keep_chains_draining(void);

/* collect.c */

extern const struct binding libgc_binding;

/* statistics.c */

/* Under the heap lock, around a pause. */
void count_before_pause(void);
void count_after_pause(void);
/* Under the heap lock: the program has freed a cell that is left to the collector. */
void count_late_free(struct range cell);
