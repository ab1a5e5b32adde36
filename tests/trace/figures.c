// SPDX-License-Identifier: MIT
/* The tracer's figures take bounded room: compare them with models that keep everything. */
#include "bpf/page.h"

#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { SAMPLES = 3000 };

/* Spread evenly over the orders of magnitude below 2^bits. */
static uint64_t random_length(unsigned int bits)
{
	return 1 + (((uint64_t)random() << 31 | random()) & ((UINT64_C(2) << random() % bits) - 1));
}

static int ascending(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static void percentiles_match_a_sorted_list(void **state)
{
	static struct distribution distribution;
	static uint64_t lengths[SAMPLES];
	uint64_t in_bars = 0;

	(void)state;
	assert_int_equal(distribution_percentile(&distribution, 500), 0);
	for (size_t i = 0; i < SAMPLES; i++)
		distribution_add(&distribution, lengths[i] = random_length(46));
	qsort(lengths, SAMPLES, sizeof(*lengths), ascending);
	for (unsigned int per_mille = 1; per_mille <= 1000; per_mille++) {
		uint64_t exact = lengths[SAMPLES * per_mille / 1000 - 1];

		assert_in_range(distribution_percentile(&distribution, per_mille),
				exact - exact / 125, exact + exact / 125);
	}
	for (size_t bar = 0; bar + 1 < BAR_COUNT; bar++) {
		in_bars += distribution.bars[bar];
		assert_true(lengths[in_bars - 1] < bar_start(bar + 1));
		assert_true(lengths[in_bars] >= bar_start(bar + 1));
	}
}

/* Tries the windows that start with a pause, where the code under test tries those that end. */
static uint64_t most_paused(const struct stretch *pauses, uint64_t width)
{
	uint64_t most = 0;

	for (size_t first = 0; first < SAMPLES; first++) {
		uint64_t end = pauses[first].begin + width, paused = 0;

		for (size_t i = first; i < SAMPLES && pauses[i].begin < end; i++)
			paused += MIN(pauses[i].end, end) - pauses[i].begin;
		most = MAX(most, paused);
	}
	return most;
}

static void utilisation_matches_a_search_of_all_windows(void **state)
{
	static struct stretch pauses[SAMPLES];
	static struct window window;

	(void)state;
	for (int trial = 0; trial < 200; trial++) {
		unsigned int gap_bits = 1 + random() % 22, pause_bits = 1 + random() % 20;
		uint64_t time = 0;

		window = (struct window){ .width = MILLISECOND };
		for (size_t i = 0; i < SAMPLES; i++) {
			pauses[i].begin = time += random_length(gap_bits);
			pauses[i].end = time += random_length(pause_bits);
			window_add_pause(&window, pauses[i].begin, pauses[i].end);
			assert_true(window.next - window.first <= MAX_STRETCHES);
		}

		uint64_t exact = most_paused(pauses, window.width);

		assert_in_range(window.most_paused, exact,
				exact + window.width / GRAINS_PER_WINDOW);
	}
}

/* Each time is a bit, and waits come roughly in the order of their ends, as from many CPUs. */
static void overlapping_waits_count_once(void **state)
{
	enum { WAITS = 4 * MAX_PENDING, SLACK_US = 500, RUN_US = 100 * WAITS + SLACK_US };
	static struct utilisation utilisation;
	static bool is_held[RUN_US];

	(void)state;
	for (int trial = 0; trial < 20; trial++) {
		unsigned int bits = 1 + trial % 8;

		memset(is_held, 0, sizeof(is_held));
		memset(&utilisation, 0, sizeof(utilisation));
		utilisation_init(&utilisation);
		for (uint64_t i = 0; i < WAITS; i++) {
			uint64_t end = 100 * i + random() % SLACK_US, length = random_length(bits);
			uint64_t begin = end - MIN(end, length);

			memset(is_held + begin, true, end - begin);
			utilisation_add(&utilisation, begin * MICROSECOND, end * MICROSECOND);
		}
		utilisation_finish(&utilisation);
		for (size_t i = 0; i < WINDOW_COUNT; i++) {
			const struct window *window = &utilisation.windows[i];
			uint64_t width_us = window->width / MICROSECOND, held = 0, most = 0;

			for (uint64_t us = 0; us < RUN_US; us++) {
				held += is_held[us] - (us >= width_us && is_held[us - width_us]);
				most = MAX(most, held * MICROSECOND);
			}
			assert_in_range(window->most_paused, most,
					most + window->width / GRAINS_PER_WINDOW);
		}
	}
}

/* Three days with a new process every 2 s, whose exit is sometimes lost, beside one that stays. */
static void days_of_pauses_take_bounded_memory(void **state)
{
	enum { SECONDS = 3 * 24 * 3600, OUTLIER_AT = 1001 };
	static struct summary summary;
	char *page;
	size_t size;

	(void)state;
	for (uint64_t second = 0; second < SECONDS; second++) {
		struct pause pause = { .span = { .pid = second % 2 ? 1 : 2 + second,
						 .begin = second * SECOND } };
		struct span *span = &pause.span;

		span->end = span->begin + (second == OUTLIER_AT ? SECOND / 2 : random_length(20));
		snprintf(span->name, NAME_SIZE, second == OUTLIER_AT ? "Outlier" : "Name %ld",
			 random() % 100);
		summary_add(&summary, span);
		page_add(span);
		span->type = RECORD_EXIT;
		if (second % 2 == 0 && second % 1000)
			summary_add(&summary, span);
	}
	assert_true(mallinfo2().uordblks + mallinfo2().hblkhd < 32 << 20);
	assert_int_equal(summary.pauses.tally.count, SECONDS);
	assert_int_equal(summary.account_count + summary.unlisted, SECONDS / 2 + 1);

	summary_finish(&summary);
	assert_int_equal(summary.accounts[0]->pauses.tally.count, SECONDS / 2);

	FILE *out = open_memstream(&page, &size);

	page_write(out, &summary);
	fclose(out);
	assert_non_null(strstr(page, "\"Outlier\""));
	assert_in_range(size, 1 << 20, 8 << 20);
	free(page);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_match_a_sorted_list),
		cmocka_unit_test(utilisation_matches_a_search_of_all_windows),
		cmocka_unit_test(overlapping_waits_count_once),
		cmocka_unit_test(days_of_pauses_take_bounded_memory),
	};

	text_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
