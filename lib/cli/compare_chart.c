// SPDX-License-Identifier: MIT
/* A comparison as SVG: a bar for each contender's time, parted by where it went. */
#include "cli/compare.h"

#include <math.h>
#include <string.h>

enum { MARGIN = 16, LETTER = 8, ROW = 28, BAR = 18, TOP = 72, PLOT = 520, VALUE = 96, KEY = 170 };
enum { IN_PAUSES, IN_FAULTS, ELSEWHERE, PART_COUNT };

static const struct {
	const char *name, *colour;
} parts[PART_COUNT] = {
	[IN_PAUSES] = { "pauses", "#0072b2" },
	[IN_FAULTS] = { "faults (estimated)", "#e69f00" },
	[ELSEWHERE] = { "the rest", "#c8c8c8" },
};

/* The text is clean. */
static void draw_text(FILE *to, double x, double y, const char *text)
{
	fprintf(to, "<text x=\"%.1f\" y=\"%.1f\">", x, y + BAR - 4);
	for (; *text; text++)
		if (strchr("<>&", *text))
			fprintf(to, "&#%d;", *text);
		else
			fputc(*text, to);
	fputs("</text>\n", to);
}

static void draw_box(FILE *to, double x, double y, double width, const char *colour)
{
	fprintf(to, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", x,
		y, width, BAR, colour);
}

static void draw_bar(FILE *to, const struct comparison *comparison,
		     const struct contender *contender, double left, double y, double scale)
{
	struct spread time = figure_spread(comparison, contender, TIME_NS);
	const double ns[PART_COUNT] = {
		[IN_PAUSES] = figure_spread(comparison, contender, PAUSE_NS).median,
		[IN_FAULTS] = fmax(figure_spread(comparison, contender, FAULT_NS).median, 0),
		[ELSEWHERE] = time.median,
	};
	double drawn = 0;

	draw_text(to, MARGIN, y, contender_name(contender));
	for (size_t i = 0; i < PART_COUNT; i++) {
		/* Sums over threads and processes may exceed the whole. */
		double part = fmin(ns[i], time.median - drawn);

		draw_box(to, left + drawn * scale, y, part * scale, parts[i].colour);
		drawn += part;
	}
	fprintf(to, "<path d=\"M%.1f %.1fv8m0 -4H%.1fm0 -4v8\" stroke=\"black\" fill=\"none\"/>\n",
		left + time.least * scale, y + BAR / 2.0 - 4, left + time.most * scale);
	draw_text(to, left + time.most * scale + LETTER, y,
		  text_of("%.1f ms", time.median / NS_PER_MS));
}

void compare_print_chart(FILE *to, const struct comparison *comparison)
{
	size_t left = 0, rows = 0;
	double most_ns = 0, y = TOP;

	for_each_contender(each, comparison) {
		if (each->left_out)
			continue;
		rows++;
		left = max_size(left, MARGIN + MARGIN + LETTER * strlen(contender_name(each)));
		most_ns = fmax(most_ns, figure_spread(comparison, each, TIME_NS).most);
	}
	fprintf(to,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%zu\" height=\"%zu\" "
		"font-family=\"sans-serif\" font-size=\"13\">\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
		left + PLOT + VALUE, TOP + (rows + 1) * ROW + MARGIN);
	draw_text(to, MARGIN, LETTER, command_text(comparison));
	for (size_t i = 0; i < PART_COUNT; i++) {
		double x = MARGIN + (double)i * KEY;

		draw_box(to, x, LETTER + ROW, BAR, parts[i].colour);
		draw_text(to, x + BAR + LETTER, LETTER + ROW, parts[i].name);
	}
	for_each_contender(each, comparison) {
		if (each->left_out)
			continue;
		draw_bar(to, comparison, each, (double)left, y, PLOT / most_ns);
		y += ROW;
	}
	draw_text(
		to, MARGIN, y,
		text_of("Median time of %d runs, and the range from the fastest to the slowest. Lower is better.",
			comparison->runs));
	fputs("</svg>\n", to);
}
