// SPDX-License-Identifier: MIT
/* Words and tags are HotSpot's, for its tools. They pass over what is at the level debug. */
#include "event/pause_log.h"

#include "event/log.h"

/* Readers take a line's time for the end of the pause. */
static struct log_label label(const struct pause_record *pause, const char *level, const char *tags)
{
	return (struct log_label){ pause->end_ns, level, tags, pause->id };
}

static void log_stopping(const struct pause_record *pause)
{
	struct log_label safepoint = label(pause, "info", "gc,safepoint");
	uint64_t ns = pause->stopped_ns - pause->begin_ns;

	if (pause->last_thread)
		log_add(safepoint, "Reaching safepoint: " MS_FORMAT ", last thread: %d", MS(ns),
			pause->last_thread);
	else
		log_add(safepoint, "Reaching safepoint: " MS_FORMAT, MS(ns));
}

static void log_workers(const struct pause_record *pause, const struct worker_shares *shares,
			unsigned int available)
{
	uint64_t count = READ_ONCE(shares->count), total_ns = READ_ONCE(shares->total_ns);
	uint64_t longest_ns = READ_ONCE(shares->longest_ns);

	if (pause->workers)
		log_add(label(pause, "info", "gc,task"), "Using %u workers of %u", pause->workers,
			available);
	if (count)
		log_add(label(pause, "debug", "gc,task"),
			"Worker tasks: %" PRIu64 ", longest: " MS_FORMAT ", sum: " MS_FORMAT, count,
			MS(longest_ns), MS(total_ns));
}

static void log_phases(const struct pause_record *pause)
{
	for (size_t i = 0; i < pause->phase_count; i++) {
		const struct phase_record *phase = &pause->phases[i];

		log_add(label(pause, "debug", "gc,phases"), "%*s%s " MS_FORMAT,
			2 * (int)phase->depth, "", phase->name,
			MS(phase->end_ns - phase->begin_ns));
	}
}

static void log_ages(const struct pause_record *pause)
{
	size_t total = 0;

	log_add(label(pause, "debug", "gc,age"),
		"Desired survivor size %zu bytes, new threshold %u (max threshold %u)",
		pause->desired_survivor_size, pause->threshold, pause->max_threshold);
	log_add(label(pause, "trace", "gc,age"), "Age table with threshold %u (max threshold %u)",
		pause->threshold, pause->max_threshold);
	for (unsigned int age = 0; age < AGE_COUNT; age++) {
		total += pause->bytes_by_age[age];
		if (pause->bytes_by_age[age])
			log_add(label(pause, "trace", "gc,age"),
				"- age %3u: %10zu bytes, %10zu total", age,
				pause->bytes_by_age[age], total);
	}
}

static void log_spaces(const struct pause_record *pause)
{
	for (size_t i = 0; i < pause->after.space_count; i++) {
		struct space_usage before = pause->before.spaces[i], after = pause->after.spaces[i];

		log_add(label(pause, "debug",
			      after.role == SPACE_META ? "gc,metaspace" : "gc,heap"),
			"%s: %zuK(%zuK)->%zuK(%zuK)", after.name, before.used / KIB,
			before.capacity / KIB, after.used / KIB, after.capacity / KIB);
	}
}

static long centiseconds(struct timeval from, struct timeval to)
{
	return ((to.tv_sec - from.tv_sec) * 1000000 + to.tv_usec - from.tv_usec + 5000) / 10000;
}

void log_cpu(uint64_t id, struct range ns, const struct rusage *before, const struct rusage *after)
{
	long user = centiseconds(before->ru_utime, after->ru_utime);
	long system = centiseconds(before->ru_stime, after->ru_stime);
	long real = (range_size(ns) + 5 * NS_PER_MS) / (10 * NS_PER_MS);

	log_add((struct log_label){ ns.end, "info", "gc,cpu", id },
		"User=%ld.%02lds Sys=%ld.%02lds Real=%ld.%02lds", user / 100, user % 100,
		system / 100, system % 100, real / 100, real % 100);
}

void pause_log(const struct pause_record *pause, const struct worker_shares *shares,
	       unsigned int available_workers)
{
	if (log_shows(LOG_PHASES)) {
		log_stopping(pause);
		log_workers(pause, shares, available_workers);
		log_phases(pause);
		if (log_shows(LOG_ALL) && pause->has_ages)
			log_ages(pause);
		log_spaces(pause);
	}
	log_add(label(pause, "info", "gc"), TITLE_FORMAT " %zuM->%zuM(%zuM) " MS_FORMAT,
		TITLE(pause), pause->before.used / MIB, pause->after.used / MIB,
		pause->after.capacity / MIB, MS(pause->end_ns - pause->begin_ns));
	if (log_shows(LOG_PHASES))
		log_cpu(pause->id, (struct range){ pause->begin_ns, pause->end_ns },
			&pause->cpu_before, &pause->cpu_after);
}
