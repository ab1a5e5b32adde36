// SPDX-License-Identifier: MIT
/* Brings the layers up in order, and carries them across fork. */
#include "api/init.h"
#include "api/descriptor_pressure.h"
#include "api/dump.h"
#include "api/objects.h"
#include "api/profile.h"
#include "api/queries.h"
#include "api/table.h"
#include "base/options.h"
#include "collector/collectors.h"
#include "cycle/allocate.h"
#include "cycle/cycle.h"
#include "cycle/pauses.h"
#include "cycle/sizing.h"
#include "event/totals.h"
#include "heap/type.h"
#include "inspect/graph.h"
#include "os/sanitizer.h"
#include "roots/roots.h"
#include "thread/background.h"
#include "thread/workers.h"
#include "thread/world.h"
#include "trace/binding.h"
#include "trace/gray.h"
#include "weak/finalizer_calls.h"

#include <stdlib.h>
#include <string.h>

static pthread_mutex_t init_lock = PTHREAD_MUTEX_INITIALIZER;
static bool has_narrow_file;
uintptr_t pgc_narrow_floor;

bool heap_is_ready(void)
{
	return load_acquire(collector);
}

int require_heap(const char *call)
{
	return heap_is_ready() ? 0 : fail(EINVAL, "%s was called before pgc_init", call);
}

/* Too late for a heap that is open: then require_narrow refuses the file's calls. */
void pgc_narrow_start(void)
{
	WRITE_ONCE(has_narrow_file, true);
}

int require_narrow(const char *call)
{
	if (require_heap(call))
		return -1;
	if (heap.is_narrow)
		return 0;
	return fail(
		ENOTSUP,
		"%s was called from a file built with -DPGC_NARROW that was loaded after pgc_init: start the heap with the option narrow=1",
		call);
}

int attach_to_heap(const char *call)
{
	return require_heap(call) ?: world_attach();
}

static int read_options(const char *text, const struct heap_variant *variant,
			const struct limits *limits)
{
	options_reset(&options);
	if (variant)
		variant->set_defaults(&options, limits);
	if (options_parse(&options, text) != 0)
		return -1;
	if (options_parse(&options, secure_getenv("PAGEGC_OPTIONS")) != 0)
		return fail(EINVAL, "PAGEGC_OPTIONS: %s", last_failure());
	options.narrow = !variant && (options.narrow || READ_ONCE(has_narrow_file));
	return 0;
}

static const struct collector *choose_collector(bool may_move)
{
	static const struct collector *const moving[] = { &serial_collector, &parallel_collector,
							  &cms_collector, &g1_collector,
							  &z_collector };

	for (size_t i = 0; i < ARRAY_SIZE(moving); i++)
		if (!strcmp(moving[i]->name, options.collector))
			return may_move ? moving[i] : sticky_collector(moving[i]);
	return sticky_collector(NULL);
}

static unsigned int worker_count(const struct collector *chosen, size_t cpus)
{
	if (!chosen->is_parallel)
		return 1;
	if (options.workers)
		return options.workers;
	/* As in HotSpot: memory, not CPUs, limits a pause on a large machine. */
	return min_size(cpus <= 8 ? cpus : 8 + (cpus - 8) * 5 / 8, MAX_WORKERS);
}

static void announce(void)
{
	struct heap_description description = {
		.collector = collector->name,
		.title = collector->title,
		.dialect = collector->dialect,
		.barrier = pgc_barrier_name(heap.barrier),
		.heap_min = policy.bounds.min,
		.heap_max = policy.bounds.max,
		.region_size = heap.region_size,
		.workers = workers_count(),
	};
	struct heap_usage usage = measure_usage();

	event_heap_ready(&description, &usage);
	totals_note_start(&description, (size_t)1 << heap.card_shift);
}

static void define_own_types(void)
{
	type_define_own(TYPE_REF, "pgc_ref", sizeof(struct pgc_ref),
			offsetof(struct pgc_ref, referent) / sizeof(void *));
	type_define_own(TYPE_QUEUE, "pgc_queue", sizeof(struct pgc_queue), 1);
	type_define_own(TYPE_TABLE, "pgc_table", sizeof(struct pgc_table), 2);
	type_define_own(TYPE_LOADER, "pgc_loader", sizeof(struct pgc_loader), 1);
}

/* At exit, just before that check: objects may own malloc memory. */
static void show_heap_to_leak_check(void)
{
	sanitizer_add_leak_roots(heap_range());
}

/* A step that fails leaves nothing behind that would stop a second try. */
static int start(const char *text, const struct heap_variant *variant)
{
	struct limits limits = limits_read("");

	if (collector)
		return fail(EALREADY, "pgc_init has succeeded already: a process has one heap");
	if (sanitizer_check_support() || read_options(text, variant, &limits))
		return -1;

	const struct collector *chosen = choose_collector(options.moving && !variant);

	if (sizing_choose(chosen, &limits) || dump_on_oom_init() || event_init() || types_open())
		return -1;
	workers_init(worker_count(chosen, limits.cpus));
	if (gray_init() || open_space(chosen))
		return -1;
	if ((chosen->start && chosen->start()) || roots_init()) {
		chosen->space->close();
		return -1;
	}
	if (sanitizer_checks_leaks())
		atexit(show_heap_to_leak_check);
	object_model = chosen->space->model;
	pgc_narrow_floor = heap.is_narrow ? heap.base : 0;
	define_own_types();
	graph_init(&handle_chunks, &default_loader_object.slots);
	if (variant)
		binding = variant->binding;
	sizing_start();
	heap_lock();
	if (variant)
		variant->adopt();
	else
		types_plan();
	sampling_init();
	store_release(collector, chosen);
	announce();
	heap_unlock();
	queries_start();
	return 0;
}

int init_heap(const char *text, const struct heap_variant *variant)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&init_lock);

	int saved_errno = errno, result = start(text, variant);

	/* A barrier that was passed over has left its reason. */
	if (!result)
		fail(saved_errno, "%s", "");
	else if (!collector)
		totals_note_refusal();
	pthread_mutex_unlock(&init_lock);
	pthread_setcancelstate(cancel_state, NULL);
	return result;
}

int pgc_init(const char *text)
{
	return init_heap(text, NULL);
}

pgc_barrier *pgc_heap_barrier(void)
{
	return heap_is_ready() ? heap.barrier : NULL;
}

static void before_fork(void)
{
	tables_fork_prepare();
	background_exclude();
	if (collector)
		barrier_fork_prepare(heap.barrier);
}

static void after_fork_in_child(void)
{
	if (collector)
		barrier_fork_child(heap.barrier);
	workers_fork_child();
	cycle_fork_child();
	if (collector && collector->space->fork_child)
		collector->space->fork_child();
	finalizer_calls_fork_child();
	descriptors_fork_child();
	queries_fork_child();
	tables_fork_child();
	background_admit();
	sampling_fork_child();
	event_fork_child();
}

static void lock_init(void)
{
	pthread_mutex_lock(&init_lock);
}

static void unlock_init(void)
{
	pthread_mutex_unlock(&init_lock);
}

__attribute__((constructor(102))) static void watch_forks(void)
{
	static const struct fork_steps steps = { before_fork, background_admit,
						 after_fork_in_child };

	world_on_fork(&steps);

	int error = pthread_atfork(lock_init, unlock_init, unlock_init);

	ASSERT(!error);
}
