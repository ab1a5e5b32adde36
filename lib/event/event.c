// SPDX-License-Identifier: MIT
/* Times what collectors report, and hands it to the counters, the log and the probes. */
#include "event/event.h"

#include "event/counters.h"
#include "event/log.h"
#include "event/pause_log.h"
#include "event/probes.h"
#include "os/os.h"

#include <string.h>
#include <unistd.h>

/* A concurrent cycle or phase. Its name is NULL while there is none. */
struct span {
	const char *name;
	uint64_t begin_ns;
};

static uint64_t start_ns;
static struct heap_description described;
/* Not in the record: a worker that had no CPU may add its share after the pause. */
static struct worker_shares shares;
static uint64_t next_id, pauses_of_process;

static struct pause_record current;
static struct span cycle, concurrent_phase;
static struct rusage cpu_before_phase;
static uint64_t cycle_id = LOG_NO_ID, young_id = LOG_NO_ID;

static __thread bool runs_pause;
static __thread uint64_t share_begin_ns;

static uint64_t unpaused_clock, assists;
static __thread struct stall {
	bool is_open, is_certain;
	uint64_t begin_ns; /* by the unpaused clock */
	uint64_t assists; /* until then */
} stall;

/* Readers warn of a phase that they do not know, unless it is at that level. */
static const char *level_of(const char *tags)
{
	return strstr(tags, "phases") ? "debug" : "info";
}

__attribute__((format(printf, 4, 5))) static void log_now(enum log_detail detail, const char *tags,
							  uint64_t id, const char *format, ...)
{
	va_list arguments;

	if (!log_shows(detail))
		return;
	va_start(arguments, format);
	log_vadd((struct log_label){ os_now_ns(), level_of(tags), tags, id }, format, arguments);
	va_end(arguments);
	log_send();
}

static uint64_t take_id(void)
{
	return __atomic_fetch_add(&next_id, 1, __ATOMIC_RELAXED);
}

int event_init(void)
{
	start_ns = os_now_ns();
	return log_start(start_ns);
}

void event_heap_ready(const struct heap_description *description, const struct heap_usage *usage)
{
	described = *description;
	counters_start(description, usage, start_ns);
	probes_announce();

	log_now(LOG_BASIC, "gc", LOG_NO_ID, "Using %s", described.title ?: described.collector);
	if (described.dialect == DIALECT_G1)
		log_now(LOG_PHASES, "gc,init", LOG_NO_ID, "Log Format: as when Using G1");
	log_now(LOG_PHASES, "gc,init", LOG_NO_ID, "Version: " PAGEGC_VERSION);
	log_now(LOG_PHASES, "gc,init", LOG_NO_ID, "Process: %d", getpid());
	log_now(LOG_PHASES, "gc,init", LOG_NO_ID, "Heap Region Size: %zuK",
		described.region_size / KIB);
	log_now(LOG_PHASES, "gc,init", LOG_NO_ID, "Heap Min Capacity: %zuM",
		described.heap_min / MIB);
	log_now(LOG_PHASES, "gc,init", LOG_NO_ID, "Heap Max Capacity: %zuM",
		described.heap_max / MIB);
	log_now(LOG_PHASES, "gc,init", LOG_NO_ID, "Parallel Workers: %u", described.workers);
}

void event_fork_child(void)
{
	cycle_id = LOG_NO_ID;
	pauses_of_process = 0;
	cycle = concurrent_phase = (struct span){ 0 };
	counters_fork_child();
	log_fork_child();
	probes_fork_child();
}

void event_note(const char *tags, const char *format, ...)
{
	va_list arguments;

	if (!log_shows(!strcmp(tags, "gc") || !strcmp(tags, "gc,init") ? LOG_BASIC : LOG_PHASES))
		return;
	va_start(arguments, format);
	log_vadd((struct log_label){ os_now_ns(), "info", tags,
				     runs_pause ? current.id : LOG_NO_ID },
		 format, arguments);
	va_end(arguments);
	/* The writer would compete with the workers for a CPU. */
	if (!runs_pause)
		log_send();
}

void event_pause_begin(enum pause_kind kind, const char *name, const char *cause)
{
	bool is_of_cycle = kind == PAUSE_OF_CONCURRENT_CYCLE && young_id == LOG_NO_ID && !cause &&
			   dialect_allows_in_cycle(dialect_name(name));
	uint64_t id = is_of_cycle ? READ_ONCE(cycle_id) : LOG_NO_ID;

	probes_announce();
	current = (struct pause_record){
		.id = id == LOG_NO_ID ? take_id() : id,
		.kind = kind,
		.name = dialect_name(name),
		.cause = dialect_name(cause),
	};
	WRITE_ONCE(shares.count, 0);
	WRITE_ONCE(shares.total_ns, 0);
	WRITE_ONCE(shares.longest_ns, 0);
	runs_pause = true;
	counters_pause_begin(cause ? cause : name);
	if (log_shows(LOG_PHASES)) {
		/* Sent at once, so that a pause that never ends is in the log. */
		log_now(LOG_PHASES, "gc,start", current.id, TITLE_FORMAT, TITLE(&current));
		getrusage(RUSAGE_SELF, &current.cpu_before);
	}
	current.begin_ns = current.stopped_ns = os_now_ns();
	store_release(unpaused_clock, unpaused_stop(unpaused_clock, current.begin_ns));
	/* Clock first, then probe, at both ends: the log and a tracer then measure the same. */
	PROBE(pause_begin, PAGEGC_PAUSE_BEGIN, pauses_of_process, probe_text(name),
	      probe_text(cause), probe_text(described.collector));
	pauses_of_process++;
}

void event_world_stopped(pid_t last_thread, const struct heap_usage *before)
{
	current.stopped_ns = os_now_ns();
	current.last_thread = last_thread;
	current.before = *before;
	PROBE(world_stopped, PAGEGC_WORLD_STOPPED, last_thread, before->used);
}

void event_phase_begin(const char *name)
{
	if (log_shows(LOG_PHASES) && current.phase_count < MAX_PHASES)
		current.phases[current.phase_count++] =
			(struct phase_record){ name, current.open_phases, os_now_ns(), 0 };
	current.open_phases++;
	PROBE(phase_begin, PAGEGC_PHASE_BEGIN, probe_text(name));
}

void event_phase_end(void)
{
	ASSERT(current.open_phases);
	current.open_phases--;
	for (size_t i = 0; i < current.phase_count; i++)
		if (current.phases[i].depth == current.open_phases && !current.phases[i].end_ns)
			current.phases[i].end_ns = os_now_ns();
	PROBE(phase_end, PAGEGC_PHASE_END);
}

void event_workers(unsigned int used)
{
	current.workers = used;
}

void event_ages(unsigned int threshold, unsigned int max_threshold, size_t desired_survivor_size,
		const size_t bytes_by_age[AGE_COUNT])
{
	current.has_ages = true;
	current.threshold = threshold;
	current.max_threshold = max_threshold;
	current.desired_survivor_size = desired_survivor_size;
	memcpy(current.bytes_by_age, bytes_by_age, sizeof(current.bytes_by_age));
}

void event_resuming(const struct heap_usage *after)
{
	current.after = *after;
	if (log_shows(LOG_PHASES))
		getrusage(RUSAGE_SELF, &current.cpu_after);
	current.end_ns = os_now_ns();
	store_release(unpaused_clock, unpaused_resume(unpaused_clock, current.end_ns));
	PROBE(resuming, PAGEGC_RESUMING, after->used, after->capacity);
}

void event_pause_end(void)
{
	KEEP_ERRNO;

	PROBE(pause_end, PAGEGC_PAUSE_END);
	runs_pause = false;
	counters_pause_end(current.kind, current.end_ns - current.begin_ns, &current.after);
	if (log_shows(LOG_BASIC)) {
		pause_log(&current, &shares, described.workers);
		log_send();
	}
}

void event_worker_begin(void)
{
	PROBE(worker_begin, PAGEGC_WORKER_BEGIN);
	if (log_shows(LOG_ALL))
		share_begin_ns = os_now_ns();
}

void event_worker_end(void)
{
	PROBE(worker_end, PAGEGC_WORKER_END);
	if (!log_shows(LOG_ALL))
		return;

	uint64_t ns = os_now_ns() - share_begin_ns, longest = READ_ONCE(shares.longest_ns);

	__atomic_fetch_add(&shares.count, 1, __ATOMIC_RELAXED);
	__atomic_fetch_add(&shares.total_ns, ns, __ATOMIC_RELAXED);
	while (ns > longest && !compare_exchange(shares.longest_ns, &longest, ns, __ATOMIC_RELAXED))
		;
}

/* Stands still during pauses. */
static uint64_t unpaused_now(void)
{
	for (;;) {
		uint64_t clock = load_acquire(unpaused_clock), now = os_now_ns();

		/* Or this thread was stopped between the two readings. */
		if (clock == load_acquire(unpaused_clock))
			return unpaused_time(clock, now);
	}
}

void event_stall_may_begin(void)
{
	if (stall.is_open)
		return;
	probes_announce();
	stall = (struct stall){ true, .begin_ns = unpaused_now(), .assists = READ_ONCE(assists) };
	PROBE(stall_begin, PAGEGC_STALL_BEGIN);
}

void event_stall_begin(void)
{
	event_stall_may_begin();
	stall.is_certain = true;
}

void event_stall_end(void)
{
	if (!stall.is_open)
		return;

	bool was_none = !stall.is_certain && stall.assists == READ_ONCE(assists);
	uint64_t ns = was_none ? 0 : left_of(unpaused_now(), stall.begin_ns);

	stall.is_open = false;
	PROBE(stall_end, PAGEGC_STALL_END, was_none);
	if (was_none)
		return;
	counters_tally(TALLY_STALLS, 1, ns);
	log_now(LOG_BASIC, "gc", LOG_NO_ID, "Allocation Stall (%d) " MS_FORMAT, gettid(), MS(ns));
}

void event_assisted(uint64_t ns)
{
	if (runs_pause)
		return;
	WRITE_ONCE(assists, assists + 1);
	log_now(LOG_ALL, "gc,alloc", LOG_NO_ID, "Assist (%d) " MS_FORMAT, gettid(), MS(ns));
}

void event_heap_range(struct range range)
{
	PROBE(heap_range, PAGEGC_HEAP_RANGE, range.start, range.end);
}

void event_fault_served(const void *address)
{
	PROBE(fault_served, PAGEGC_FAULT_SERVED, (uintptr_t)address);
}

void event_relocated(size_t bytes, bool concurrently)
{
	counters_tally(concurrently ? TALLY_BYTES_MOVED_CONCURRENTLY : TALLY_BYTES_MOVED_IN_PAUSES,
		       bytes, 0);
}

void event_barrier_waited(pid_t thread, const void *address, uint64_t ns)
{
	PROBE(barrier_waited, PAGEGC_BARRIER_WAITED, (uintptr_t)address, thread, ns);
	counters_tally(TALLY_BARRIER_WAITS, 1, ns);
	log_now(LOG_ALL, "gc,barrier", READ_ONCE(cycle_id), "Read Barrier Wait (%d) " MS_FORMAT,
		thread, MS(ns));
}

static void end_span(struct span *span, enum tally_kind kind, enum log_detail detail,
		     const char *tags)
{
	uint64_t ns = os_now_ns() - span->begin_ns;

	ASSERT(span->name);
	counters_tally(kind, 1, ns);
	log_now(detail, tags, READ_ONCE(cycle_id), "%s " MS_FORMAT, span->name, MS(ns));
	span->name = NULL;
}

void event_cycle_begin(const char *name)
{
	probes_announce();
	WRITE_ONCE(cycle_id, take_id());
	log_now(LOG_BASIC, "gc", READ_ONCE(cycle_id), "%s", dialect_name(name));
	cycle = (struct span){ dialect_name(name), os_now_ns() };
	PROBE(cycle_begin, PAGEGC_CYCLE_BEGIN, probe_text(name));
}

void event_cycle_end(void)
{
	PROBE(cycle_end, PAGEGC_CYCLE_END);
	end_span(&cycle, TALLY_CYCLES, LOG_BASIC, "gc");
	WRITE_ONCE(cycle_id, LOG_NO_ID);
}

static bool logs_cpu_of_phases(void)
{
	return described.dialect == DIALECT_CMS && log_shows(LOG_PHASES);
}

void event_concurrent_begin(const char *name)
{
	if (logs_cpu_of_phases())
		getrusage(RUSAGE_SELF, &cpu_before_phase);
	log_now(LOG_PHASES, "gc,phases,start", READ_ONCE(cycle_id), "%s", name);
	concurrent_phase = (struct span){ name, os_now_ns() };
	PROBE(concurrent_begin, PAGEGC_CONCURRENT_BEGIN, probe_text(name));
}

void event_concurrent_end(void)
{
	PROBE(concurrent_end, PAGEGC_CONCURRENT_END);
	end_span(&concurrent_phase, TALLY_CONCURRENT_PHASES, LOG_PHASES, "gc,phases");
	if (logs_cpu_of_phases()) {
		struct rusage after;

		getrusage(RUSAGE_SELF, &after);
		log_cpu(READ_ONCE(cycle_id),
			(struct range){ concurrent_phase.begin_ns, os_now_ns() }, &cpu_before_phase,
			&after);
		log_send();
	}
}

void event_young_begin(void)
{
	young_id = current.id;
}

void event_young_phase(const char *name, uint64_t ns)
{
	log_now(LOG_PHASES, "gc,phases", young_id, "%s " MS_FORMAT, name, MS(ns));
}

void event_young_end(void)
{
	young_id = LOG_NO_ID;
}
