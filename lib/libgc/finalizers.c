// SPDX-License-Identifier: MIT
/* Finalizers: their order, their queue, and who runs them. */
#include "api/descriptor_pressure.h"
#include "api/finalizers.h"
#include "cycle/cycle.h"
#include "libgc/internal.h"
#include "libgc/registry.h"
#include "space/cells/revival.h"
#include "thread/cursors.h"
#include "thread/mutator.h"
#include "trace/cell_search.h"
#include "trace/cell_tracer.h"

/* Collections after which a finalizer that has not returned is taken to have jumped away. */
enum { NESTING_PATIENCE = 16 };

/* BY_CLOSURE is for GC_finalized_malloc: like IGNORES_SELF, but a cycle gets no warning. */
enum order { ORDERED, IGNORES_SELF, BY_CLOSURE, UNORDERED, AFTER_UNORDERED };

struct finalizer_closure {
	GC_finalization_proc function;
	void *data;
};

int GC_finalize_on_demand, GC_java_finalization = 1;
EXPORT GC_plain_proc GC_finalizer_notifier;

bool finalizers_are_ready;
__thread bool owes_descriptors;

/* A record's key and value are both the object, since the key goes when it is queued. */
static struct registry finalizers;
static GC_object_proc await_proc;
static unsigned int finalizing_threads;
static pthread_t last_runner;
static bool has_closures;
static uintptr_t in_cycle; /* an object that leads to itself, and so is never finalized */

/* Of detached records, oldest first. */
static struct {
	uint32_t first, last, first_unannounced;
} queue;

SETTING(int, finalize_on_demand, GC_finalize_on_demand)
SETTING(int, java_finalization, GC_java_finalization)
SETTING(GC_plain_proc, finalizer_notifier, GC_finalizer_notifier)
SETTING(GC_object_proc, await_finalize_proc, await_proc)

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define for_each_queued(name, from)                                                   \
	for (struct record *name = (from) ? &finalizers.records[from] : NULL; (name); \
	     (name) = (name)->next ? &finalizers.records[(name)->next] : NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

static void set_finalizer(void *object, struct finalizer_closure wanted, enum order order,
			  GC_finalization_proc *old_function, void **old_data)
{
	struct finalizer_closure old = { 0 };
	bool has_failed = false;

	ensure_started();
	heap_lock();

	struct record *record = registry_find(&finalizers, (uintptr_t)object);

	if (record)
		old = (struct finalizer_closure){ record->function, (void *)record->data };
	else if (wanted.function && GC_base(object))
		has_failed = !(record = registry_add(&finalizers, (uintptr_t)object));
	if (record && !wanted.function) {
		registry_remove(&finalizers, record);
	} else if (record) {
		record->value = (uintptr_t)object;
		record->function = wanted.function;
		record->data = (uintptr_t)wanted.data;
		record->mode = order;
		record->was_put_off = false;
		registry_touch(&finalizers, record);
		weak_work.new_finalizers += !old.function;
	}
	if (old_function && !has_failed)
		*old_function = old.function;
	if (old_data && !has_failed)
		*old_data = old.data;
	heap_unlock();
	if (has_failed) {
		out_of_memory(sizeof(*record));
	} else if (record && !old.function && descriptors_are_low()) {
		/* Programs expect finalizers to run when they allocate, and not in this call. */
		owes_descriptors = true;
		cursors_hide();
	}
}

#define REGISTRAR(name, order)                                                             \
	void name(void *object, GC_finalization_proc function, void *data,                 \
		  GC_finalization_proc *old_function, void **old_data)                     \
	{                                                                                  \
		set_finalizer(object, (struct finalizer_closure){ function, data }, order, \
			      old_function, old_data);                                     \
	}

REGISTRAR(GC_register_finalizer, ORDERED)
REGISTRAR(GC_register_finalizer_ignore_self, IGNORES_SELF)
REGISTRAR(GC_register_finalizer_no_order, UNORDERED)
REGISTRAR(GC_register_finalizer_unreachable, AFTER_UNORDERED)

void scan_finalizer_roots(struct root_visitor *visitor, bool only_young)
{
	for_each_record(record, &finalizers, only_young)
		report_value(visitor, record->data);
}

void scan_finalizer_queue(struct root_visitor *visitor)
{
	for_each_queued(record, queue.first) {
		report_value(visitor, record->value);
		report_value(visitor, record->data);
	}
}

/*
 * A finalizer may free what the mark procedure of another object reads, if only its own object
 * leads there. That other one must then be unmarked too. It will be in a marking that begins after
 * both have died, so nothing is put off twice.
 */
static void put_off_doubtful(bool only_young)
{
	size_t before = weak_work.put_off_finalizers;

	for_each_record(record, &finalizers, only_young)
		if (cell_is_unreached(record->key) && (only_young || !record->was_put_off) &&
		    cell_may_lead_to_marked_client(record->key)) {
			record->was_put_off = true;
			weak_work.put_off_finalizers++;
			cell_keep(record->key);
		}
	/* What mark procedures did during the searches has marked nothing. */
	forget_changed_marks();
	if (weak_work.put_off_finalizers != before)
		cell_trace();
}

void keep_for_finalizers(bool only_young)
{
	/* What earlier pauses have seen in the queue is old, unless it was revived. */
	uint32_t first =
		only_young && !cell_revival_has_expired() ? queue.first_unannounced : queue.first;

	if ((finalizers.count || first) && cell_client_blocks_exist()) {
		if (only_young || cycle_step())
			put_off_doubtful(only_young);
		cell_revival_begin(only_young);
	}
	for_each_queued(record, first) {
		cell_keep(record->value);
		cell_keep(record->data);
	}
	if (first)
		cell_trace();
}

static void enqueue(struct record *record)
{
	uint32_t number = record - finalizers.records;

	registry_detach(&finalizers, record);
	WRITE_ONCE(*(queue.first ? &finalizers.records[queue.last].next : &queue.first), number);
	queue.last = number;
	if (!queue.first_unannounced)
		queue.first_unannounced = number;
}

/* All are chosen before any is revived, or one would keep the next from being finalized. */
static void enqueue_unreached(bool only_young, bool takes_late_ones)
{
	uint32_t first = 0;

	for_each_record(record, &finalizers, only_young)
		if (cell_is_unreached(record->key) &&
		    (takes_late_ones || record->mode != AFTER_UNORDERED)) {
			enqueue(record);
			first = first ? first : queue.last;
		}
	if (!first)
		return;
	for_each_queued(record, first)
		cell_keep(record->value);
	cell_trace();
}

/* Returns whether any is AFTER_UNORDERED. */
static bool keep_what_must_wait(bool only_young)
{
	bool has_late_ones = false;

	for_each_record(record, &finalizers, only_young) {
		if (record->mode == UNORDERED || !cell_is_unreached(record->key))
			continue;
		has_late_ones |= record->mode == AFTER_UNORDERED;
		cell_keep_contents(cell_around(record->key),
				   record->mode == IGNORES_SELF || record->mode == BY_CLOSURE);
		if (!cell_is_unreached(record->key) && record->mode != BY_CLOSURE)
			in_cycle = record->key;
	}
	return has_late_ones;
}

size_t queue_finalizers(bool only_young)
{
	size_t dead = 0, before = finalizers.count;
	bool has_order = false;

	for_each_record(record, &finalizers, only_young)
		if (cell_is_unreached(record->key)) {
			dead++;
			has_order |= record->mode != UNORDERED;
		}
	if (!dead)
		return 0;

	bool has_late_ones = has_order && keep_what_must_wait(only_young);

	enqueue_unreached(only_young, false);
	if (has_late_ones)
		enqueue_unreached(only_young, true);
	return dead - (before - finalizers.count);
}

void age_finalizers(bool only_young, bool has_revived)
{
	registry_age(&finalizers, only_young, has_revived);
}

void shrink_finalizers(void)
{
	if (!queue.first)
		registry_shrink(&finalizers);
}

bool is_finalizing(void)
{
	return READ_ONCE(finalizing_threads);
}

void announce_finalizers(void)
{
	GC_object_proc announce = GC_get_await_finalize_proc();

	for_each_queued(record, announce ? queue.first_unannounced : 0)
		announce((void *)record->value);
	queue.first_unannounced = 0;
	WRITE_ONCE(finalizers_are_ready, queue.first != 0);
	if (in_cycle)
		warn_client("GC Warning: Finalization cycle involving %p\n", in_cycle);
	in_cycle = 0;
}

size_t count_finalizers(void)
{
	return READ_ONCE(finalizers.count);
}

EXPORT int GC_should_invoke_finalizers(void)
{
	return READ_ONCE(queue.first) != 0;
}

/* Not inlined, so that no address of a finalized object stays in the caller's frame. */
static no_inline bool run_next(bool has_run_one)
{
	struct record next = { 0 };

	heap_lock();
	if (has_run_one)
		finalizers_note_finished(!queue.first);
	if (queue.first) {
		struct record *record = &finalizers.records[queue.first];

		next = *record;
		if (queue.first_unannounced == queue.first)
			queue.first_unannounced = record->next;
		WRITE_ONCE(queue.first, record->next);
		registry_release(&finalizers, record);
	}
	heap_unlock();
	if (!next.function)
		return false;
	next.function((void *)next.value, (void *)next.data);
	return true;
}

/* A call during which the program's code runs, which may jump out of it. */
struct nesting {
	uintptr_t frame; /* 0 if there is none */
	GC_word since;
};

static __thread struct nesting finalizing, relieving;

static force_inline struct nesting nest_here(void)
{
	return (struct nesting){ (uintptr_t)__builtin_frame_address(0), READ_ONCE(GC_gc_no) };
}

static force_inline bool is_inside(const struct nesting *outer)
{
	struct nesting here = nest_here();

	return here.frame < outer->frame && here.since - outer->since < NESTING_PATIENCE;
}

static void *run_all(void *count)
{
	bool is_outermost = !is_inside(&finalizing);

	if (is_outermost)
		finalizing = nest_here();
	WRITE_ONCE(last_runner, pthread_self());
	__atomic_add_fetch(&finalizing_threads, 1, __ATOMIC_RELAXED);
	for (enter_heap(); run_next(*(int *)count);)
		++*(int *)count;
	__atomic_sub_fetch(&finalizing_threads, 1, __ATOMIC_RELAXED);
	if (is_outermost)
		finalizing.frame = 0;
	return NULL;
}

int GC_invoke_finalizers(void)
{
	int count = 0;

	if (GC_should_invoke_finalizers())
		GC_call_with_gc_active(run_all, &count);
	return count;
}

bool attend_to_finalizers(void)
{
	/* Finalizers allocate, and would otherwise nest as deep as the queue is long. */
	if (is_inside(&finalizing) ||
	    !__atomic_exchange_n(&finalizers_are_ready, false, __ATOMIC_RELAXED))
		return false;
	if (!GC_get_finalize_on_demand())
		return GC_invoke_finalizers();

	GC_plain_proc notify = GC_get_finalizer_notifier();

	if (notify && GC_should_invoke_finalizers())
		notify();
	return false;
}

static bool is_any_queued(void)
{
	return GC_should_invoke_finalizers();
}

/* The thread that ran them last will probably do so again. */
static bool prompt_program(void)
{
	attend_to_finalizers();

	pthread_t runner = READ_ONCE(last_runner);

	heap_lock();

	bool has_company = mutators->next;

	heap_unlock();
	return runner ? !pthread_equal(runner, pthread_self()) :
			has_company || GC_get_finalizer_notifier();
}

void relieve_descriptors(void)
{
	static const struct finalizer_runner runner = { prompt_program, is_any_queued };

	owes_descriptors = false;
	if (is_inside(&finalizing) || is_inside(&relieving))
		return;
	relieving = nest_here();
	descriptors_relieve(&runner);
	relieving.frame = 0;
	enter_heap();
}

EXPORT void GC_finalize_all(void)
{
	do {
		heap_lock();
		for_each_record(record, &finalizers, false)
			enqueue(record);
		heap_unlock();
	} while (GC_invoke_finalizers());
}

static void run_closure(void *base, void *unused)
{
	const struct finalizer_closure *closure = *(void **)base;

	(void)unused;
	closure->function((void **)base + 1, closure->data);
}

EXPORT void GC_init_finalized_malloc(void)
{
	ensure_started();
	GC_register_displacement(sizeof(void *));
}

void forget_closure(uintptr_t cell)
{
	if (likely(!READ_ONCE(has_closures)))
		return;
	heap_lock();

	struct record *record = registry_find(&finalizers, cell);

	if (record && record->mode == BY_CLOSURE)
		registry_remove(&finalizers, record);
	heap_unlock();
}

/* The object follows a word that points to its closure. */
EXPORT void *GC_finalized_malloc(size_t size, const struct finalizer_closure *closure)
{
	const void **base = GC_malloc(min_size(size, MAX_CELL) + sizeof(void *));

	if (!base)
		return NULL;
	*base = closure;
	WRITE_ONCE(has_closures, true);
	set_finalizer(base, (struct finalizer_closure){ run_closure, NULL }, BY_CLOSURE, NULL,
		      NULL);
	return base + 1;
}
