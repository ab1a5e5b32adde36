// SPDX-License-Identifier: MIT
/* What the table, the JSON and the chart have in common: figures and names. */
#include "cli/compare.h"

#include <err.h>
#include <stdlib.h>

double run_figure(const struct contender *contender, const struct run *run, enum figure figure)
{
	const struct totals *totals = &run->totals;
	const pgc_barrier_counters *counters = &totals->usage.counters;
	const uint64_t counted[FIGURE_COUNT] = {
		[TIME_NS] = run->elapsed_ns,
		[CPU_NS] = run->cpu_ns,
		[PAUSE_COUNT] = totals->pauses.count,
		[PAUSE_NS] = totals->pauses.ns,
		[PAUSE_MAX_NS] = totals->pause_max_ns,
		[FAULT_COUNT] = counters->faults,
		[HARVEST_NS] = counters->harvest_ns,
		[SCAN_NS] = totals->usage.scan_ns,
		[CARD_SIZE] = totals->card_size,
		[CARDS_REPORTED] = counters->cards_harvested,
		[AUDIT_REPORTED] = counters->cards_harvested,
		[AUDIT_WRITTEN] = totals->usage.cards_written,
		[AUDIT_UNKNOWN] = totals->usage.cards_unaudited,
	};

	if (figure == FAULT_NS && counters->faults)
		return (double)counters->faults * contender->ns_per_fault;
	return (double)counted[figure];
}

static int by_value(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

struct spread figure_spread(const struct comparison *comparison, const struct contender *contender,
			    enum figure figure)
{
	const struct run *runs = figure < FIRST_AUDITED ? contender->timed : &contender->audited;
	int count = figure < FIRST_AUDITED ? comparison->runs : 1;
	double values[count];

	for (int i = 0; i < count; i++)
		values[i] = run_figure(contender, &runs[i], figure);
	qsort(values, count, sizeof(*values), by_value);
	return (struct spread){ values[0], (values[(count - 1) / 2] + values[count / 2]) / 2,
				values[count - 1] };
}

const char *contender_name(const struct contender *contender)
{
	return text_of("%s%s%s", contender->collector ?: "", contender->collector ? " " : "",
		       clean_text(contender->barrier, false));
}

const char *command_text(const struct comparison *comparison)
{
	char *text;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		err(EXIT_FAILURE, NULL);
	for (char **word = comparison->command; *word; word++)
		fprintf(stream, "%s%s", *word, word[1] ? " " : "");
	fclose(stream);
	return clean_text(text, false);
}
