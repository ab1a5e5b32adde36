// SPDX-License-Identifier: MIT
/* Whether young collections run beside the program. */
#include "support/policy_model.h"

#include "policy/parts.h"

enum young_mode { SINGLE_PAUSE, TRIES_A_PAUSE, OVERLAPS };

static void expect_young_mode(const char *row, enum young_mode expected)
{
	uint64_t ns = model.sizes.young_pause_ns;
	enum young_mode mode = ns == UINT64_MAX ? SINGLE_PAUSE : ns ? TRIES_A_PAUSE : OVERLAPS;

	EXPECT(row, mode, expected);
}

static void start_overlap(const char *text, unsigned int workers, bool can_overlap, size_t old)
{
	start_with(text, 0);
	set_old(old);
	now.workers = workers;
	now.can_overlap = can_overlap;
	now.fault_ns = 1000;
	model.sizes.eden_size = model.sizes.young_room = 16 * MIB;
	overlap_start(&model, &now);
}

/* The program has filled eden at this pace. */
static void end_young(double ns_per_byte, struct young_sample sample)
{
	sample.eden = model.sizes.eden_size;
	sample.work_ns = sample.tracing_ns;
	sample.began_ns = now.now_ns + (uint64_t)(ns_per_byte * (double)sample.eden);
	now.now_ns = sample.began_ns + sample.burden_ns;
	overlap_after_young(&model, &now, &sample, true);
}

static void overlapping_needs_a_barrier_a_worker_and_room(void **state)
{
	static const struct {
		const char *settings;
		unsigned int workers;
		bool can_overlap;
		size_t old;
		enum young_mode mode;
	} rows[] = {
		{ "collector=sticky", 2, true, 0, TRIES_A_PAUSE },
		{ "collector=sticky", 1, true, 0, SINGLE_PAUSE },
		{ "collector=sticky", 2, false, 0, SINGLE_PAUSE },
		{ "collector=sticky", 2, true, GIB - MIB, SINGLE_PAUSE },
		{ "collector=sticky,concurrent-young=never", 2, true, 0, SINGLE_PAUSE },
		{ "collector=sticky,concurrent-young=always", 1, true, 0, OVERLAPS },
		{ "collector=sticky,concurrent-young=always", 2, false, 0, SINGLE_PAUSE },
		{ "collector=sticky,concurrent-young=always", 2, true, GIB - MIB, SINGLE_PAUSE },
		{ "collector=serial,concurrent-young=always", 2, true, 0, SINGLE_PAUSE },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_overlap(row->settings, row->workers, row->can_overlap, row->old);
		expect_young_mode(row->settings, row->mode);
		end_young(4, (struct young_sample){ .tracing_ns = 10 * NS_PER_US });
		expect_young_mode(row->settings, row->mode);
	}
}

static void young_collections_overlap_where_that_pays(void **state)
{
	static const struct {
		const char *name;
		double ns_per_byte;
		uint64_t tracing_us;
		size_t hot_pages;
		enum young_mode mode;
	} rows[] = {
		{ "little survives", 4, 50, 0, TRIES_A_PAUSE },
		{ "much survives", 4, 5000, 0, OVERLAPS },
		{ "a few hot pages", 4, 5000, 100, OVERLAPS },
		{ "many hot pages", 4, 5000, 100000, SINGLE_PAUSE },
		{ "one marker cannot keep up", 1, 50000, 0, SINGLE_PAUSE },
		{ "allocation is as fast as scanning", 0.05, 50, 0, SINGLE_PAUSE },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_overlap("collector=sticky", 2, true, 0);
		for (int i = 0; i < 20; i++)
			end_young(row->ns_per_byte,
				  (struct young_sample){ .tracing_ns = row->tracing_us * NS_PER_US,
							 .busy_cards = row->hot_pages,
							 .eden_has_cards = true,
							 .repeated_card_bytes =
								 row->hot_pages * OS_PAGE_SIZE });
		expect_young_mode(row->name, row->mode);
	}
}

static void overlapping_rests_after_a_loss(void **state)
{
	const struct young_sample usual = { .tracing_ns = 5 * NS_PER_MS };

	(void)state;
	start_overlap("collector=sticky", 2, true, 0);
	for (int i = 0; i < 20; i++)
		end_young(4, usual);
	end_young(4, (struct young_sample){ .tracing_ns = usual.tracing_ns,
					    .burden_ns = 15 * NS_PER_MS });
	expect_young_mode("one small loss", OVERLAPS);
	end_young(4, (struct young_sample){ .tracing_ns = usual.tracing_ns,
					    .burden_ns = 200 * NS_PER_MS });
	end_young(4, usual);
	expect_young_mode("a large loss", SINGLE_PAUSE);
	for (int i = 0; i < 2000; i++)
		end_young(4, usual);
	expect_young_mode("much later", OVERLAPS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(overlapping_needs_a_barrier_a_worker_and_room),
		cmocka_unit_test(young_collections_overlap_where_that_pays),
		cmocka_unit_test(overlapping_rests_after_a_loss),
	};

	return run_suite(tests);
}
