// SPDX-License-Identifier: MIT
/* A sample as jstat's columns, as JSON, or as Prometheus text. */
#include "cli/stat.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define AT(field) offsetof(struct sample, stats.field)

static uint64_t value_at(const struct sample *sample, size_t offset)
{
	return *(const uint64_t *)((const char *)sample + offset);
}

/* There is no compressed class space. Its columns stay, for scripts that count columns. */
enum { ABSENT = 0, PERCENT = 100 };
enum column_group { TIMESTAMP, SHARES, SIZES, PAUSES, WAITS };

static const struct column {
	enum column_group group;
	const char *title;
	int width, decimals;
	uint64_t unit; /* what the field is divided by; or ABSENT, or PERCENT for a space */
	size_t offset;
} columns[] = {
	{ TIMESTAMP, "Timestamp", 10, 1, NS_PER_SECOND, AT(uptime_ns) },
	{ SHARES, "S0", 6, 2, PERCENT, AT(survivor[0]) },
	{ SHARES, "S1", 6, 2, PERCENT, AT(survivor[1]) },
	{ SHARES, "E", 6, 2, PERCENT, AT(eden) },
	{ SHARES, "O", 6, 2, PERCENT, AT(old) },
	{ SHARES, "M", 6, 2, PERCENT, AT(metaspace) },
	{ SHARES, "CCS", 4, 0, ABSENT, 0 },
	{ SIZES, "S0C", 11, 1, KIB, AT(survivor[0].capacity) },
	{ SIZES, "S1C", 11, 1, KIB, AT(survivor[1].capacity) },
	{ SIZES, "S0U", 11, 1, KIB, AT(survivor[0].used) },
	{ SIZES, "S1U", 11, 1, KIB, AT(survivor[1].used) },
	{ SIZES, "EC", 11, 1, KIB, AT(eden.capacity) },
	{ SIZES, "EU", 11, 1, KIB, AT(eden.used) },
	{ SIZES, "OC", 11, 1, KIB, AT(old.capacity) },
	{ SIZES, "OU", 11, 1, KIB, AT(old.used) },
	{ SIZES, "MC", 11, 1, KIB, AT(metaspace.capacity) },
	{ SIZES, "MU", 11, 1, KIB, AT(metaspace.used) },
	{ SIZES, "CCSC", 4, 0, ABSENT, 0 },
	{ SIZES, "CCSU", 4, 0, ABSENT, 0 },
	{ PAUSES, "YGC", 6, 0, 1, AT(young_collections) },
	{ PAUSES, "YGCT", 9, 3, NS_PER_SECOND, AT(young_pause_ns) },
	{ PAUSES, "FGC", 5, 0, 1, AT(full_collections) },
	{ PAUSES, "FGCT", 9, 3, NS_PER_SECOND, AT(full_pause_ns) },
	{ PAUSES, "CGC", 5, 0, 1, AT(cycle_pauses) },
	{ PAUSES, "CGCT", 9, 3, NS_PER_SECOND, AT(cycle_pause_ns) },
	{ PAUSES, "GCT", 9, 3, NS_PER_SECOND, AT(pause_total_ns) },
	{ WAITS, "STALL", 6, 0, 1, AT(stalls) },
	{ WAITS, "STALLT", 9, 3, NS_PER_SECOND, AT(stall_ns) },
	{ WAITS, "BW", 6, 0, 1, AT(barrier_waits) },
	{ WAITS, "BWT", 9, 3, NS_PER_SECOND, AT(barrier_wait_ns) },
};

static void print_cell(const struct sample *sample, const struct column *column, bool header)
{
	double value = (double)value_at(sample, column->offset), divisor = (double)column->unit;

	if (column->unit == PERCENT) {
		value *= PERCENT;
		divisor = (double)value_at(
			sample, column->offset + offsetof(struct pgc_space_stats, capacity));
	}
	if (header || divisor == 0)
		printf("%*s ", column->width, header ? column->title : "-");
	else
		printf("%*.*f ", column->width, column->decimals, value / divisor);
}

static const char *cause_or_none(const char *cause)
{
	return *cause ? cause : "No GC";
}

static void print_row(const struct sample *sample, enum stat_view view, bool timestamp, bool header)
{
	const bool shown[] = { [TIMESTAMP] = timestamp,
			       [SHARES] = view != VIEW_GC,
			       [SIZES] = view == VIEW_GC,
			       [PAUSES] = true,
			       /* Causes keep the places that jstat gives them. */
			       [WAITS] = view != VIEW_GCCAUSE };

	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		if (shown[columns[i].group])
			print_cell(sample, &columns[i], header);
	if (view == VIEW_GCCAUSE)
		printf("%-20s %s", header ? "LGCC" : cause_or_none(sample->reading.last_cause),
		       header ? "GCC" : cause_or_none(sample->reading.current_cause));
	putchar('\n');
}

/* For printable ASCII, JSON and Prometheus have the same rule. */
static void print_quoted(const char *before, const char *name)
{
	printf("%s\"", before);
	for (; *name; name++)
		printf("%s%c", *name == '"' || *name == '\\' ? "\\" : "", *name);
	putchar('"');
}

/* A figure of the heap's or the barrier's. Its key in JSON is made of the field's name. */
struct figure {
	const char *key;
	size_t offset;
	const char *metric, *label; /* a metric's rows are adjacent, and the first has the help */
	const char *help;
};

#define FIGURE(field) #field, AT(field)
#define USAGE(name, field) "barrier_" #name, offsetof(struct sample, reading.barrier_usage.field)
#define COUNTER(field) USAGE(field, counters.field)

static const struct figure figures[] = {
	{ FIGURE(uptime_ns), "uptime_seconds", "", "Time since pgc_init." },
	{ FIGURE(heap_used), "heap_used_bytes", "", "Heap in use, garbage included." },
	{ FIGURE(heap_capacity), "heap_capacity_bytes", "", "The heap's present size." },
	{ FIGURE(heap_max), "heap_max_bytes", "", "The heap's limit." },
	{ FIGURE(pauses), NULL, NULL, NULL },
	{ FIGURE(young_collections), "pauses_total", "{kind=\"young\"}", "Stops of the world." },
	{ FIGURE(full_collections), "pauses_total", "{kind=\"full\"}", NULL },
	{ FIGURE(cycle_pauses), "pauses_total", "{kind=\"cycle\"}", NULL },
	{ FIGURE(pause_total_ns), NULL, NULL, NULL },
	{ FIGURE(young_pause_ns), "pause_seconds_total", "{kind=\"young\"}", "Time in pauses." },
	{ FIGURE(full_pause_ns), "pause_seconds_total", "{kind=\"full\"}", NULL },
	{ FIGURE(cycle_pause_ns), "pause_seconds_total", "{kind=\"cycle\"}", NULL },
	{ FIGURE(pause_max_ns), "pause_max_seconds", "", "The longest pause so far." },
	{ FIGURE(concurrent_cycles), "concurrent_cycles_total", "", "Finished concurrent cycles." },
	{ FIGURE(concurrent_ns), "concurrent_seconds_total", "", "Time in concurrent phases." },
	{ FIGURE(stalls), "stalls_total", "", "Times that concurrent work held a thread up." },
	{ FIGURE(stall_ns), "stall_seconds_total", "",
	  "Time in stalls, less pauses, over all threads." },
	{ FIGURE(barrier_waits), "barrier_waits_total", "", "Waits at the read barrier." },
	{ FIGURE(barrier_wait_ns), "barrier_wait_seconds_total", "", "Time at the read barrier." },
	{ FIGURE(relocated_concurrently), "relocated_bytes_total", "{when=\"concurrently\"}",
	  "Objects that relocation has moved." },
	{ FIGURE(relocated_in_pauses), "relocated_bytes_total", "{when=\"paused\"}", NULL },
	{ FIGURE(log_lines_dropped), "log_lines_dropped_total", "", "Lines that the log lost." },
	{ COUNTER(faults), "barrier_faults_total", "", "First writes to watched pages." },
	{ COUNTER(harvests), "barrier_harvests_total", "", "Times that the cards were read." },
	{ COUNTER(harvest_ns), "barrier_harvest_seconds_total", "",
	  "Time to read and re-arm cards." },
	{ COUNTER(blind_harvests), "barrier_blind_harvests_total", "",
	  "Harvests that had to report everything." },
	{ COUNTER(kernel_calls), "barrier_kernel_calls_total", "", "System calls of harvests." },
	{ COUNTER(cards_harvested), "barrier_cards_harvested_total", "",
	  "Cards reported or remembered." },
	{ COUNTER(cards_scanned), "barrier_cards_scanned_total", "",
	  "Cards that young collections searched." },
	{ COUNTER(cards_with_pointers), "barrier_cards_with_pointers_total", "",
	  "Scanned cards that led to a young object." },
	{ COUNTER(bytes_scanned), "barrier_scanned_bytes_total", "",
	  "The size of the scanned cards." },
	{ USAGE(scan_ns, scan_ns), "barrier_scan_seconds_total", "",
	  "Time to scan cards, over all workers." },
	{ USAGE(cards_written, cards_written), "barrier_cards_written_total", "",
	  "With audit=1: cards whose contents had changed." },
	{ COUNTER(pages_revoked), "barrier_pages_revoked_total", "",
	  "Pages that the read barrier took." },
	{ COUNTER(read_traps), "barrier_read_traps_total", "", "Touches of a revoked page." },
};

static const char *role_name(uint64_t role)
{
	static const char *const names[] = {
		[SPACE_EDEN] = "eden",
		[SPACE_SURVIVOR_0] = "survivor0",
		[SPACE_SURVIVOR_1] = "survivor1",
		[SPACE_OLD] = "old",
		[SPACE_META] = "metaspace",
	};

	return role < ARRAY_SIZE(names) ? names[role] : "other";
}

static void print_json(const struct sample *sample)
{
	const struct reading *reading = &sample->reading;

	printf("{\"pid\":%d", sample->process);
	print_quoted(",\"collector\":", reading->collector);
	print_quoted(",\"barrier\":", reading->barrier);
	print_quoted(",\"last_cause\":", reading->last_cause);
	print_quoted(",\"current_cause\":", reading->current_cause);
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
		printf(",\"%s\":%" PRIu64, figures[i].key, value_at(sample, figures[i].offset));
	fputs(",\"spaces\":[", stdout);
	for (size_t i = 0; i < reading->space_count; i++) {
		print_quoted(i ? ",{\"name\":" : "{\"name\":", reading->space_names[i]);
		printf(",\"role\":\"%s\",\"used\":%" PRIu64 ",\"capacity\":%" PRIu64 "}",
		       role_name(reading->space_roles[i]), reading->spaces[i].used,
		       reading->spaces[i].capacity);
	}
	puts("]}");
}

static void describe_metric(const char *metric, const char *help)
{
	printf("# HELP pagegc_%s %s\n# TYPE pagegc_%s %s\n", metric, help, metric,
	       strstr(metric, "_total") ? "counter" : "gauge");
}

static void print_space_metric(const struct reading *reading, bool used)
{
	const char *metric = used ? "space_used_bytes" : "space_capacity_bytes";

	describe_metric(metric, used ? "The part of a space that is in use." : "A space's size.");
	for (size_t i = 0; i < reading->space_count; i++) {
		printf("pagegc_%s", metric);
		print_quoted("{space=", reading->space_names[i]);
		printf(",role=\"%s\"} %" PRIu64 "\n", role_name(reading->space_roles[i]),
		       used ? reading->spaces[i].used : reading->spaces[i].capacity);
	}
}

static void print_prometheus(const struct sample *sample)
{
	describe_metric("info", "The collector and the barrier in use.");
	print_quoted("pagegc_info{collector=", sample->reading.collector);
	print_quoted(",barrier=", sample->reading.barrier);
	puts("} 1");
	for (const struct figure *figure = figures; figure < figures + ARRAY_SIZE(figures);
	     figure++) {
		uint64_t value = value_at(sample, figure->offset);

		if (!figure->metric)
			continue;
		if (figure->help)
			describe_metric(figure->metric, figure->help);
		printf("pagegc_%s%s ", figure->metric, figure->label);
		if (strstr(figure->metric, "_seconds"))
			printf("%" PRIu64 ".%09" PRIu64 "\n", value / NS_PER_SECOND,
			       value % NS_PER_SECOND);
		else
			printf("%" PRIu64 "\n", value);
	}
	print_space_metric(&sample->reading, true);
	print_space_metric(&sample->reading, false);
	putchar('\n');
}

void stat_print(const struct sample *sample, enum stat_view view, bool timestamp, bool header)
{
	if (view == VIEW_JSON) {
		print_json(sample);
	} else if (view == VIEW_PROMETHEUS) {
		print_prometheus(sample);
	} else {
		if (header)
			print_row(sample, view, timestamp, true);
		print_row(sample, view, timestamp, false);
	}
}
