// SPDX-License-Identifier: MIT
/* A comparison as a table, and as JSON. */
#include "cli/compare.h"

#include <cjson/cJSON.h>
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct column {
	const char *key, *title; /* one without a title is only in JSON */
	int width;
	bool is_time;
} columns[FIGURE_COUNT] = {
	[TIME_NS] = { "time_ns", "time", 9, true },
	[CPU_NS] = { "cpu_ns", NULL, 0, true },
	[PAUSE_COUNT] = { "pauses", "pauses", 6, false },
	[PAUSE_NS] = { "pause_total_ns", "paused", 8, true },
	[PAUSE_MAX_NS] = { "pause_max_ns", "longest", 7, true },
	[FAULT_COUNT] = { "faults", "faults", 8, false },
	[FAULT_NS] = { "fault_ns_estimated", "~faulting", 9, true },
	[HARVEST_NS] = { "harvest_ns", "harvest", 7, true },
	[SCAN_NS] = { "scan_ns", "scan", 7, true },
	[CARD_SIZE] = { "card_size", "card", 5, false },
	[CARDS_REPORTED] = { "cards_reported", "reported", 9, false },
	[AUDIT_REPORTED] = { "audit_cards_reported", NULL, 0, false },
	[AUDIT_WRITTEN] = { "audit_cards_written", "written", 8, false },
	[AUDIT_UNKNOWN] = { "audit_cards_unknown", "unknown", 8, false },
};

/* Its header, if `contender` is NULL. */
static void print_row(FILE *to, const struct comparison *comparison,
		      const struct contender *contender, int name_width, double best_ns)
{
	fprintf(to, "%-*s", name_width, contender ? contender_name(contender) : "barrier");
	for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
		const struct column *column = &columns[figure];

		if (!column->title)
			continue;
		if (!contender) {
			fprintf(to, " %*s%s", column->width, column->title,
				figure == TIME_NS ? " spread ratio" : "");
			continue;
		}

		struct spread spread = figure_spread(comparison, contender, figure);

		if (figure >= FIRST_AUDITED)
			spread.median /= run_figure(contender, &contender->audited, AUDIT_REPORTED);
		if (!isfinite(spread.median))
			fprintf(to, " %*s", column->width, "-");
		else if (figure >= FIRST_AUDITED)
			fprintf(to, " %*.1f%%", column->width - 1, 100 * spread.median);
		else
			fprintf(to, " %*.*f", column->width, column->is_time,
				spread.median / (column->is_time ? NS_PER_MS : 1));
		if (figure == TIME_NS)
			fprintf(to, " %5.0f%% %5.2f",
				100 * (spread.most - spread.least) / spread.median,
				spread.median / best_ns);
	}
	fputc('\n', to);
}

static void print_notes(FILE *to, const struct comparison *comparison, bool has_rows)
{
	bool disagrees = false, has_paused = false;

	for_each_contender(each, comparison) {
		if (each->left_out || each->remark)
			fprintf(to, "%s%s: %s\n", contender_name(each),
				each->left_out ? " is left out" : "",
				clean_text(each->left_out ?: each->remark, false));
		disagrees |= each->disagrees;
		has_paused |= each->timed->totals.pauses.count;
	}
	if (has_rows && !has_paused)
		fputs("The program never collected, so no barrier had work. Give it a larger job.\n",
		      to);
	if (has_rows && !disagrees)
		fputs(comparison->ignores_output ? "Exit statuses agree.\n" :
						   "Outputs and exit statuses agree.\n",
		      to);
}

void compare_print_table(FILE *to, const struct comparison *comparison)
{
	size_t width = strlen("barrier");
	double best_ns = INFINITY;

	for_each_contender(each, comparison) {
		if (each->left_out)
			continue;
		width = max_size(width, strlen(contender_name(each)));
		best_ns = fmin(best_ns, figure_spread(comparison, each, TIME_NS).median);
	}
	if (isfinite(best_ns)) {
		print_row(to, comparison, NULL, (int)width, best_ns);
		for_each_contender(each, comparison)
			if (!each->left_out)
				print_row(to, comparison, each, (int)width, best_ns);
		fprintf(to,
			"\nTimes are in ms. Medians of %d run%s; written and unknown are shares of the cards reported in one more.\n"
			"~faulting is an estimate: the faults, times the cost of one on scratch pages.\n",
			comparison->runs, comparison->runs == 1 ? "" : "s");
	}
	print_notes(to, comparison, isfinite(best_ns));
}

static cJSON *text_or_null(const char *text)
{
	return text ? cJSON_CreateString(clean_text(text, true)) : cJSON_CreateNull();
}

static void add_figures(cJSON *object, const struct comparison *comparison,
			const struct contender *contender)
{
	for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
		cJSON_AddNumberToObject(object, columns[figure].key,
					round(figure_spread(comparison, contender, figure).median));
	cJSON_AddNumberToObject(object, "ns_per_fault", round(contender->ns_per_fault));

	cJSON *runs = cJSON_AddArrayToObject(object, "runs");

	for (int i = 0; i < comparison->runs; i++) {
		cJSON *run = cJSON_CreateObject();

		for (enum figure figure = 0; figure < FIRST_AUDITED; figure++)
			cJSON_AddNumberToObject(
				run, columns[figure].key,
				round(run_figure(contender, &contender->timed[i], figure)));
		cJSON_AddItemToArray(runs, run);
	}
}

void compare_print_json(FILE *to, const struct comparison *comparison)
{
	cJSON *root = cJSON_CreateObject(), *command = cJSON_AddArrayToObject(root, "command");

	for (char **word = comparison->command; *word; word++)
		cJSON_AddItemToArray(command, text_or_null(*word));
	cJSON_AddItemToObject(root, "options", text_or_null(getenv("PAGEGC_OPTIONS")));
	cJSON_AddBoolToObject(root, "libgc", comparison->is_for_libgc);

	cJSON *results = cJSON_AddArrayToObject(root, "results");

	for_each_contender(each, comparison) {
		cJSON *result = cJSON_CreateObject();
		const struct totals *totals = &each->audited.totals;

		cJSON_AddItemToObject(result, "barrier", text_or_null(each->barrier));
		cJSON_AddItemToObject(result, "collector",
				      text_or_null(each->collector	 ?:
							   totals->heaps ? totals->collector :
									   NULL));
		cJSON_AddItemToObject(result, "left_out", text_or_null(each->left_out));
		cJSON_AddItemToObject(result, "remark", text_or_null(each->remark));
		cJSON_AddBoolToObject(result, "disagrees", each->disagrees);
		if (!each->left_out)
			add_figures(result, comparison, each);
		cJSON_AddItemToArray(results, result);
	}

	const char *text = cJSON_Print(root);

	if (!text)
		errx(EXIT_FAILURE, "no memory for the JSON");
	fprintf(to, "%s\n", text);
	cJSON_Delete(root);
}
