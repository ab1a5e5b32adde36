// SPDX-License-Identifier: MIT
/* Registering finalizers, and running them when the program expects it. */
#include "api/descriptor_pressure.h"
#include "libgc/internal.h"
#include "thread/cursors.h"
#include "thread/mutator.h"
#include "weak/cell_finalizers.h"
#include "weak/finalizer_calls.h"

/* Collections after which a finalizer that has not returned is taken to have jumped away. */
enum { NESTING_PATIENCE = 16 };

EXPORT int GC_finalize_on_demand, GC_java_finalization = 1;
EXPORT GC_plain_proc GC_finalizer_notifier;

bool finalizers_are_ready;
__thread bool owes_descriptors;

static struct weak_table *const table = &cell_finalizers.table;
static GC_object_proc await_proc;
static pthread_t last_runner;

SETTING(int, finalize_on_demand, GC_finalize_on_demand)
SETTING(int, java_finalization, GC_java_finalization)
SETTING(GC_plain_proc, finalizer_notifier, GC_finalizer_notifier)
SETTING(GC_object_proc, await_finalize_proc, await_proc)

void watch_descriptors(void)
{
	if (descriptors_are_low()) {
		/* Programs expect finalizers to run when they allocate, and not in this call. */
		owes_descriptors = true;
		cursors_hide();
	}
}

static void set_finalizer(void *object, struct finalizer_closure wanted, enum finalizer_order order,
			  GC_finalization_proc *old_function, void **old_data)
{
	struct finalizer_closure old = { 0 };

	GC_init();
	if (GC_find_leak)
		return;
	heap_lock();

	size_t before = table->count;
	bool may_add = wanted.function && cell_around((uintptr_t)object).start;
	struct record *record = may_add ? weak_table_put(table, (uintptr_t)object) :
					  weak_table_find(table, (uintptr_t)object);
	bool has_failed = may_add && !record;

	if (record && table->count == before)
		old = (struct finalizer_closure){ record->function, (void *)record->data };
	if (record && !may_add) {
		weak_table_remove(table, record);
	} else if (record) {
		record->object = (uintptr_t)object;
		record->function = wanted.function;
		record->data = (uintptr_t)wanted.data;
		record->mode = order;
		record->was_put_off = false;
		new_finalizers += !old.function;
	}
	if (old_function && !has_failed)
		*old_function = old.function;
	if (old_data && !has_failed)
		*old_data = old.data;
	heap_unlock();
	if (has_failed)
		out_of_memory(sizeof(*record));
	else if (record && !old.function)
		watch_descriptors();
}

#define REGISTRAR(name, order)                                                             \
	EXPORT void GC_##name(void *object, GC_finalization_proc function, void *data,     \
			      GC_finalization_proc *old_function, void **old_data)         \
	{                                                                                  \
		set_finalizer(object, (struct finalizer_closure){ function, data }, order, \
			      old_function, old_data);                                     \
	}

REGISTRAR(register_finalizer, ORDERED)
REGISTRAR(register_finalizer_ignore_self, IGNORES_SELF)
REGISTRAR(register_finalizer_no_order, UNORDERED)
REGISTRAR(register_finalizer_unreachable, AFTER_UNORDERED)

void announce_finalizers(void)
{
	GC_object_proc announce = GC_get_await_finalize_proc();

	for_each_queued(record, announce ? cell_finalizers.first_unannounced : 0)
		announce((void *)record->object);
	cell_finalizers.first_unannounced = 0;
	WRITE_ONCE(finalizers_are_ready, cell_finalizers.first != 0);
	if (cell_finalizers.in_cycle)
		warn_client("GC Warning: Finalization cycle involving %p\n",
			    cell_finalizers.in_cycle);
	cell_finalizers.in_cycle = 0;
}

static bool is_any_queued(void)
{
	return READ_ONCE(cell_finalizers.first);
}

GETTER(int, GC_should_invoke_finalizers, is_any_queued())

/* Not inlined, so that no address of a finalized object stays in the caller's frame. */
static no_inline void run_next(void)
{
	struct record next = cell_finalizers_take();

	finalizer_call(next.function, (void *)next.object, (void *)next.data, is_any_queued);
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
	enter_heap();
	heap_lock();
	for (; is_any_queued(); ++*(int *)count)
		run_next();
	heap_unlock();
	if (is_outermost)
		finalizing.frame = 0;
	return NULL;
}

EXPORT int GC_invoke_finalizers(void)
{
	int count = 0;

	if (is_any_queued())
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

	if (notify && is_any_queued())
		notify();
	return false;
}

/* The thread that ran them last will probably do so again. */
static bool prompt_program(void)
{
	attend_to_finalizers();

	HOLD_HEAP_LOCK;
	pthread_t runner = READ_ONCE(last_runner);

	return runner ? !pthread_equal(runner, pthread_self()) :
			mutators->next || GC_get_finalizer_notifier();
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
		cell_finalizers_queue_all();
		heap_unlock();
	} while (GC_invoke_finalizers());
}
