// SPDX-License-Identifier: MIT
/* Cards: who gets them, and a scan that meets a promotion. */
#include "support/child.h"

#include <pagegc.h>

#include "heap/slots.h"
#include "os/os.h"
#include "trace/card_scan.h"

#include <signal.h>
#include <sys/mman.h>

/* One worker scans a card while another promotes into it. A fault puts the two in order. */
static struct {
	void **cell;
	void *promoted_value;
	void *page_of_start_bit;
} race;

/* The scanner has read the word, and is about to look for its object. */
static void promote(int signal)
{
	(void)signal;
	CHECK(mprotect(race.page_of_start_bit, OS_PAGE_SIZE, PROT_READ | PROT_WRITE) == 0);
	race.cell[0] = race.promoted_value;
	bitmap_set(heap.starts, granule_of((uintptr_t)race.cell));
}

static size_t slots_queued(void *stale_value, void *promoted_value)
{
	size_t granule = granule_of((uintptr_t)race.cell);
	struct region *cursor = heap.regions;
	struct card_scanner scanner = { .reader = &young_cards, .next_region = &cursor };
	struct gray *gray = gray_begin(heap_range());

	race.cell[0] = stale_value;
	race.promoted_value = promoted_value;
	race.page_of_start_bit =
		(void *)align_down((uintptr_t)&heap.starts[granule / BITS_PER_WORD], OS_PAGE_SIZE);
	bitmap_clear(heap.starts, granule);
	cards_queue(&young_cards, slot_range((uintptr_t)race.cell, SLOT_WIDE));
	CHECK(mprotect(race.page_of_start_bit, OS_PAGE_SIZE, PROT_NONE) == 0);
	while (card_scan_for_evacuation(&scanner, gray))
		;
	CHECK(bitmap_test(heap.starts, granule));
	return gray->top - gray->bottom;
}

static void promote_over_a_stale_pointer(void)
{
	char *young = pgc_new_bytes(8);

	race.cell = pgc_new_fixed_pointers(1);
	CHECK(young && race.cell);
	CHECK(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = promote }, NULL) == 0);
	region_of((uintptr_t)young)->collected = true;
	CHECK(slots_queued(young, young) == 1);
	CHECK(slots_queued(young, NULL) == 0);
	CHECK(slots_queued(young, young + 1) == 0);
}

static void what_a_hole_held_queues_no_slot(void **state)
{
	(void)state;
	expect_success("collector=serial,barrier=none", promote_over_a_stale_pointer);
}

static void harvest_for_three_readers(void)
{
	static struct card_reader first, second, idle;
	void *volatile *old = pgc_new_fixed_pointers(OS_PAGE_SIZE);
	struct range early = slot_range((uintptr_t)&old[OS_PAGE_SIZE / 4], SLOT_WIDE);
	struct range late = slot_range((uintptr_t)&old[OS_PAGE_SIZE / 2], SLOT_WIDE);

	CHECK(cards_subscribe(&first) && cards_subscribe(&second) && cards_subscribe(&idle));
	pgc_collect();
	cards_start(&first);
	cards_start(&second);
	old[OS_PAGE_SIZE / 4] = (void *)old;
	cards_harvest_early();
	CHECK(cards_any_queued(&young_cards, early));
	CHECK(cards_take(&first) && cards_any_queued(&first, early));
	CHECK(!cards_count_noted(&first, early) && cards_count_noted(&second, early));

	old[OS_PAGE_SIZE / 2] = (void *)old;
	pgc_collect_young();
	CHECK(cards_count_noted(&first, late) && cards_count_noted(&second, late));
	CHECK(!cards_count_noted(&idle, heap_range()));

	cards_stop(&first);
	CHECK(!cards_count_noted(&first, heap_range()) && !cards_any_queued(&first, heap_range()));
	CHECK(cards_count_noted(&second, early) && cards_count_noted(&second, late));
}

static void no_reader_eats_the_cards_of_another(void **state)
{
	(void)state;
	expect_success("collector=serial,barrier=mprotect", harvest_for_three_readers);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_a_hole_held_queues_no_slot),
		cmocka_unit_test(no_reader_eats_the_cards_of_another),
	};

	return run_suite(tests);
}
