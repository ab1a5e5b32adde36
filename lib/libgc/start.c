// SPDX-License-Identifier: MIT
/* Start-up, and the settings that count from then on. */
#include "api/init.h"
#include "libgc/findings.h"
#include "libgc/internal.h"
#include "space/cells/pages.h"
#include "thread/mutator.h"
#include "thread/stop_signal.h"
#include "thread/workers.h"
#include "trace/binding.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VERSION = 8 << 16 | 2 << 8 | 2 };

GC_word GC_free_space_divisor = 3;
int GC_all_interior_pointers = 1, GC_no_dls;
void *GC_least_plausible_heap_addr = (void *)UINTPTR_MAX, *GC_greatest_plausible_heap_addr;

bool has_started;
size_t extra_bytes;

static bool is_starting;
static int wants_executable, suspend_signal;
static unsigned int markers;
static size_t default_heap_max;

SETTING(GC_word, free_space_divisor, GC_free_space_divisor)
SETTING(int, no_dls, GC_no_dls)
SETTER(unsigned int, GC_set_markers_count, markers)
GETTER(int, GC_is_init_called, READ_ONCE(is_starting))
GETTER(unsigned int, GC_get_version, VERSION)
GETTER(int, GC_get_all_interior_pointers, GC_all_interior_pointers)
GETTER(int, GC_get_pages_executable, wants_executable)

/* A number with an optional k, m or g; 0 if the variable is unset, or is something else. */
static size_t number_from(const char *variable)
{
	const char *text = secure_getenv(variable), *units = "kmg";
	char *end;

	if (!text)
		return 0;

	size_t number = strtoul(text, &end, 10);
	const char *unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
	unsigned int shift = unit ? 10 * (unit - units + 1) : 0;

	if (isdigit((unsigned char)*text) && !end[unit != NULL] && number <= SIZE_MAX >> shift)
		return number << shift;

	char setting[128];

	snprintf(setting, sizeof(setting), "%s=%s", variable, text);
	warn_client("GC Warning: ignoring %s, which is not a number\n", (GC_word)setting);
	return 0;
}

/* PAGEGC_OPTIONS overrides these. */
static void set_defaults(struct options *into, const struct limits *limits)
{
	const char *log = secure_getenv("GC_LOG_FILE");
	size_t workers = number_from("GC_MARKERS"), pause_ms = number_from("GC_PAUSE_TIME_TARGET");

	/* Programs expect no limit but the machine's. */
	into->heap_max = default_heap_max = min_size(limits->ram, limits->address_space / 2);
	if (!workers)
		workers = markers ? markers : number_from("GC_NPROCS");
	into->workers = min_size(workers, MAX_WORKERS);
	if (pause_ms)
		GC_time_limit = pause_ms;
	if (pause_ms < UNLIMITED_MS)
		into->pause_target = pause_ms * NS_PER_MS;
	into->stop_signal = suspend_signal;
	if (secure_getenv("GC_PRINT_VERBOSE_STATS"))
		strcpy(into->log_detail, "phases");
	else if (!secure_getenv("GC_PRINT_STATS"))
		return;
	into->log_files = 0;
	if (!log && (log_descriptor == STDERR_FILENO || log_descriptor == STDOUT_FILENO))
		log = log_descriptor == STDERR_FILENO ? "stderr" : "stdout";
	if (log)
		snprintf(into->log, sizeof(into->log), "%s", log);
	else
		snprintf(into->log, sizeof(into->log), "/proc/self/fd/%d", log_descriptor);
}

static void read_environment(void)
{
	const char *unmap = secure_getenv("GC_FORCE_UNMAP_ON_GCOLLECT");
	size_t divisor = number_from("GC_FREE_SPACE_DIVISOR");

	if (GC_find_leak || secure_getenv("GC_FIND_LEAK"))
		GC_set_find_leak(GC_find_leak ?: 1);
	aborts_on_findings = secure_getenv("GC_ABORT_ON_LEAK");
	checks_freed_objects = secure_getenv("GC_FINDLEAK_DELAY_FREE");
	if (secure_getenv("GC_ALL_INTERIOR_POINTERS"))
		GC_all_interior_pointers = 1;
	if (secure_getenv("GC_DONT_GC"))
		GC_dont_gc = 1;
	if (unmap)
		GC_set_force_unmap_on_gcollect(strcmp(unmap, "0") != 0);
	if (divisor)
		GC_free_space_divisor = divisor;
	heap_floor = number_from("GC_INITIAL_HEAP_SIZE");
}

void apply_variables(void)
{
	cells.takes_any_offset = GC_all_interior_pointers;
	WRITE_ONCE(extra_bytes, GC_all_interior_pointers != 0);
	if (binding == &libgc_binding)
		apply_sizes();
}

static void adopt_heap(void)
{
	size_t most = number_from("GC_MAXIMUM_HEAP_SIZE");

	if (most && options.heap_max == default_heap_max)
		GC_set_max_heap_size(most);
	if (!(pgc_barrier_capabilities(heap.barrier) & PGC_BARRIER_PLAIN_STORES))
		fatal("barrier %s needs a program that was compiled for it",
		      pgc_barrier_name(heap.barrier));
	/* Programs hide pointers in the upper bits. extra_bytes takes care of an object's end. */
	cells.address_mask = UINTPTR_MAX;
	cells_stop_filling();
	define_own_kinds();
	apply_variables();
}

static void make_executable(void)
{
	if (barrier_handles_faults(heap.barrier) || !heap_make_executable())
		abort_client("GC_set_pages_executable: barrier %s cannot have such pages here",
			     pgc_barrier_name(heap.barrier));
}

static void start(void)
{
	static const struct heap_variant variant = { &libgc_binding, set_defaults, adopt_heap };
	KEEP_ERRNO;

	WRITE_ONCE(is_starting, true);
	read_report_settings();
	read_environment();
	/* A fork on another thread waits for the heap, and its child then comes here again. */
	if (binding != &libgc_binding && init_heap(NULL, &variant) != 0)
		abort_client("%s", last_failure());
	if (wants_executable)
		make_executable();
	GC_least_plausible_heap_addr = (void *)heap.base;
	GC_greatest_plausible_heap_addr = (void *)heap.memory->whole.end;
	if (!GC_stackbottom && this_mutator.is_main)
		GC_stackbottom = (char *)this_mutator.stack.end;
	store_release(has_started, true);
	if (secure_getenv("GC_ENABLE_INCREMENTAL"))
		GC_enable_incremental();
}

void GC_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!load_acquire(has_started))
		pthread_once(&once, start);
}

EXPORT void GC_set_all_interior_pointers(int value)
{
	HOLD_HEAP_LOCK;
	GC_all_interior_pointers = value != 0;
	apply_variables();
}

/* A pointer with this offset is stored only from now on, so its card will be scanned. */
void GC_register_displacement(size_t offset)
{
	if (offset >= OS_PAGE_SIZE)
		abort_client("GC_register_displacement: %zu is not below %zu", offset,
			     OS_PAGE_SIZE);
	bitmap_set_atomic(cells.offsets, offset);
}

EXPORT void GC_set_pages_executable(int value)
{
	if (!READ_ONCE(is_starting))
		wants_executable = value != 0;
}

EXPORT void GC_set_suspend_signal(int number)
{
	if (!READ_ONCE(is_starting))
		suspend_signal = number > 0 ? number : 0;
}

EXPORT int GC_get_suspend_signal(void)
{
	return suspend_signal && !stop_signal_is_installed() ? suspend_signal : stop_signal();
}

/* Lock-free, as programs call it from GC_oom_fn and under the lock alike. */
void GC_set_max_heap_size(GC_word size)
{
	WRITE_ONCE(cell_pages.limit, size ? size : SIZE_MAX);
}
