// SPDX-License-Identifier: MIT
#include "terminal.h"

#include <inttypes.h>
#include <string.h>

enum { BAR_WIDTH = 40 };

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* As "Mark 2.000ms (Roots 0.500ms, Heap 1.500ms), Sweep 1.000ms". */
static void print_phases(FILE *out, const struct pause *pause)
{
	for (size_t i = 0; i < pause->phase_count; i++) {
		const struct phase *phase = &pause->phases[i];
		uint64_t next_depth = i + 1 < pause->phase_count ? phase[1].depth : 0;
		const char *before = !i ? " | " : phase->depth > phase[-1].depth ? " (" : ", ";

		fprintf(out, "%s%s %s", before, printable(phase->name).text,
			duration(phase_length(pause, phase)).text);
		for (uint64_t depth = phase->depth; depth > next_depth; depth--)
			fputc(')', out);
	}
	if (pause->phases_omitted)
		fprintf(out, ", and %u more", pause->phases_omitted);
}

static void print_details(FILE *out, const struct pause *pause)
{
	const struct kernel_costs *costs = &pause->costs;

	if (pause->capacity)
		fprintf(out, " %s->%s(%s)", byte_size(pause->used_before).text,
			byte_size(pause->used_after).text, byte_size(pause->capacity).text);
	if (pause->stopped)
		fprintf(out, " | stop %s", duration(pause->stopped - pause->span.begin).text);
	if (pause->last_tid)
		fprintf(out, ", last %s[%u]", printable(pause->last_comm).text, pause->last_tid);
	print_phases(out, pause);
	fprintf(out, " | %u thread%s: off-cpu %s, cpu-wait %s, faults %llu", pause->threads,
		plural(pause->threads), duration(costs->off_cpu).text,
		duration(costs->cpu_wait).text, costs->minor_faults + costs->major_faults);
	if (costs->major_faults)
		fprintf(out, " (%llu major)", costs->major_faults);
}

static void print_parts(FILE *out, const struct request *request)
{
	for (size_t part = 0; part < PART_COUNT; part++) {
		fprintf(out, "%s%s %s", part ? ", " : " | ", part_names[part].label,
			duration(request_part(request, part)).text);
		if (part == DELAY_BARRIER && request->barrier_faults)
			fprintf(out, " (%llu fault%s)", request->barrier_faults,
				plural(request->barrier_faults));
	}
}

void print_span(FILE *out, const struct span *span)
{
	fprintf(out, "%s %s %s %s", wall_time(span->begin).text, process_label(span).text,
		duration(own_length(span)).text, printable(title_of(span).text).text);
	if (span->type == RECORD_PAUSE)
		print_details(out, pause_of(span));
	else if (is_wait(span) || request_of(span))
		fprintf(out, " | thread %u", span->tid);
	if (request_of(span))
		print_parts(out, request_of(span));
	fputc('\n', out);
}

static void print_percentiles(FILE *out, const struct distribution *pauses)
{
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		fprintf(out, "  %s %s", percentiles[i].name,
			duration(distribution_percentile(pauses, percentiles[i].per_mille)).text);
	fputc('\n', out);
}

static void print_histogram(FILE *out, const struct distribution *pauses)
{
	size_t first = BAR_COUNT, last = 0;
	uint64_t highest = 1;

	for (size_t bar = 0; bar < BAR_COUNT; bar++) {
		if (!pauses->bars[bar])
			continue;
		first = MIN(first, bar);
		last = bar;
		highest = MAX(highest, pauses->bars[bar]);
	}
	for (size_t bar = first; bar <= last; bar++) {
		fprintf(out, "  %11s to %11s %9" PRIu64 "%s", duration(bar_start(bar)).text,
			duration(bar_start(bar + 1)).text, pauses->bars[bar],
			pauses->bars[bar] ? " " : "");
		for (uint64_t i = 0; i * highest < pauses->bars[bar] * BAR_WIDTH; i++)
			fputc('#', out);
		fputc('\n', out);
	}
}

static void print_utilisation(FILE *out, const struct account *account)
{
	const struct window *windows = account->utilisation.windows;
	size_t shown = 0;

	for (; shown < WINDOW_COUNT && window_applies(account, &windows[shown]); shown++) {
		const struct window *window = &windows[shown];

		fprintf(out, "%s %.1f%% in %" PRIu64 "ms",
			shown ? "," : "  minimum mutator utilisation (MMU):",
			100 * window_utilisation(window), window->width / MILLISECOND);
	}
	if (shown)
		fputc('\n', out);
}

static void print_waits(FILE *out, const char *what, const struct tally *waits)
{
	if (waits->count)
		fprintf(out, "  %" PRIu64 " %s%s, %s in all, max %s\n", waits->count, what,
			plural(waits->count), duration(waits->total).text,
			duration(waits->longest).text);
}

static void print_kinds(FILE *out, const struct account *account)
{
	if (account->kind_count)
		fprintf(out, "  %9s %13s %11s\n", "count", "total", "max");
	for (const struct kind *kind = account->kinds; kind < account->kinds + account->kind_count;
	     kind++)
		fprintf(out, "  %9" PRIu64 " %13s %11s  %s\n", kind->tally.count,
			duration(kind->tally.total).text, duration(kind->tally.longest).text,
			printable(kind->title).text);
}

static void print_account(FILE *out, const struct account *account)
{
	const struct tally *pauses = &account->pauses.tally;
	uint64_t watched = account->until - account->since;

	fprintf(out, "\n%s: %" PRIu64 " pause%s", process_label(&account->latest).text,
		pauses->count, plural(pauses->count));
	if (pauses->count) {
		fprintf(out, " by %s, %s in all, %.2f%% of %.3fs\n",
			printable(collector_of(&account->longest)).text,
			duration(pauses->total).text, 100.0 * pauses->total / watched,
			(double)watched / SECOND);
		print_percentiles(out, &account->pauses);
		fputs("  longest: ", out);
		print_span(out, &account->longest.span);
	} else {
		fputc('\n', out);
	}
	print_waits(out, "stall", &account->stalls);
	print_waits(out, "barrier wait", &account->barrier_waits);
	print_utilisation(out, account);
	print_kinds(out, account);
}

static void print_request_kind(FILE *out, const struct request_kind *kind)
{
	uint64_t whole = 0;

	for (size_t part = 0; part < PART_COUNT; part++)
		whole += kind->slow_parts[part];
	fprintf(out, "  %9" PRIu64 " %11s %9" PRIu64, kind->tally.count,
		duration(kind->tally.longest).text, kind->slow_count);
	for (size_t part = 0; part < PART_COUNT; part++) {
		if (whole)
			fprintf(out, " %7.1f%%", 100.0 * kind->slow_parts[part] / whole);
		else
			fprintf(out, " %8s", "-");
	}
	fprintf(out, "  %s\n", printable(kind->name).text);
}

static void print_requests(FILE *out, const struct account *account, uint64_t slow_length)
{
	const struct requests *requests = account->requests;
	uint64_t count = requests->lengths.tally.count;

	fprintf(out, "\n%s: %" PRIu64 " request%s, %" PRIu64 " slow (%s or more)\n",
		process_label(&account->latest).text, count, plural(count), requests->slow_count,
		duration(slow_length).text);
	print_percentiles(out, &requests->lengths);
	fputs("  longest: ", out);
	print_span(out, &requests->longest.span);
	fprintf(out, "  %9s %11s %9s", "count", "max", "slow");
	for (size_t part = 0; part < PART_COUNT; part++)
		fprintf(out, " %8s", part_names[part].label);
	fputc('\n', out);
	for (size_t i = 0; i < requests->kind_count; i++)
		print_request_kind(out, &requests->kinds[i]);
}

static void print_caveats(FILE *out, const struct summary *summary)
{
	if (summary->unended_requests || summary->unbegun_requests)
		fprintf(out,
			"Unmatched marks of requests: %" PRIu64 " with no end, %" PRIu64
			" with no begin\n",
			summary->unended_requests, summary->unbegun_requests);
	for (enum blind_spot spot = 0; spot < BLIND_SPOT_COUNT; spot++)
		if (summary->blind_spots & 1 << spot)
			fprintf(out, "Not seen: %s\n", blind_spot_names[spot]);
}

void print_summary(FILE *out, const struct summary *summary)
{
	uint64_t count = summary->pauses.tally.count;

	for (size_t i = 0; i < summary->account_count; i++) {
		print_account(out, summary->accounts[i]);
		if (summary->accounts[i]->requests)
			print_requests(out, summary->accounts[i], summary->slow_length);
	}
	if (summary->unlisted)
		fprintf(out, "\n%" PRIu64 " more processes count only in the total.\n",
			summary->unlisted);
	fprintf(out, "\nTotal: %" PRIu64 " pause%s in %.3fs, %" PRIu64 " event%s lost", count,
		plural(count), (double)(summary->end - summary->begin) / SECOND, summary->lost,
		plural(summary->lost));
	if (summary->missed)
		fprintf(out, ", %" PRIu64 " pause%s missed before attaching", summary->missed,
			plural(summary->missed));
	fputc('\n', out);
	if (count && summary->account_count > 1)
		print_percentiles(out, &summary->pauses);
	print_histogram(out, &summary->pauses);
	print_caveats(out, summary);
}

void complain_of_pause(const struct pause *pause)
{
	const struct span *span = &pause->span;
	const struct phase *innermost = NULL;
	char fate[64] = "is still in a pause";

	for (size_t i = 0; i < pause->phase_count; i++)
		if (!pause->phases[i].end)
			innermost = &pause->phases[i];
	if (pause->fatal_signal)
		snprintf(fate, sizeof(fate), "was killed by signal %u during a pause",
			 pause->fatal_signal);
	else if (pause->unfinished)
		strcpy(fate, "exited during a pause");
	complain("%s %s, %s into %s%s%s", process_label(span).text, fate,
		 duration(length_of(span)).text, printable(title_of(span).text).text,
		 !pause->stopped ? ", while stopping its threads" :
		 innermost	 ? ", in phase " :
				   "",
		 innermost ? printable(innermost->name).text : "");
}
