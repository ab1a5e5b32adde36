// SPDX-License-Identifier: MIT
/* Valid as C and as C++. Checks PGC_STORE and PGC_COPY, and prints what the barrier is like. */
#include <pagegc.h>
#include <pagegc/barrier.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SLOTS = 8192, SIZE = SLOTS * sizeof(void *) };

#define CHECK(condition) ((condition) ? (void)0 : failed(__LINE__))

static void **slots;
static void *outside;
static pgc_barrier *barrier;
static uint64_t cards[SIZE / 64 / 64];

static __attribute__((noreturn)) void failed(int line)
{
	printf("line %d failed: %s\n", line, pgc_error());
	exit(1);
}

static __attribute__((constructor)) void store_before_main(void)
{
	PGC_STORE(outside, &outside);
}

static void harvest(void)
{
	memset(cards, 0, sizeof(cards));
	CHECK(pgc_barrier_harvest(barrier, cards, 0) == 0);
}

static void expect_cards(size_t first_slot, size_t last_slot)
{
	size_t per_card = ((size_t)1 << pgc_barrier_card_shift(barrier)) / sizeof(void *);

	harvest();
	for (size_t card = 0; card < SLOTS / per_card; card++)
		CHECK((cards[card / 64] >> (card % 64) & 1) ==
		      (card >= first_slot / per_card && card <= last_slot / per_card));
}

/* As an allocation that collects does. */
static void *value_after_a_harvest(void)
{
	harvest();
	return slots;
}

static void check_stores(void)
{
	size_t index = 700, calls = 0;
	const char *local = NULL;

	CHECK(outside == &outside);
	PGC_STORE(local, "text");
	CHECK(!strcmp(local, "text"));
	PGC_STORE(slots[index++], slots + ++calls);
	CHECK(index == 701 && calls == 1 && slots[700] == slots + 1);
	PGC_STORE(slots[1], PGC_STORE(slots[700], NULL));
	CHECK(!slots[1] && !slots[700]);
}

static void check_copy(size_t to, size_t from, size_t count)
{
	static void *expected[SLOTS];

	for (size_t i = 0; i < SLOTS; i++)
		expected[i] = slots[i] = &slots[i];
	memmove(expected + to, expected + from, count * sizeof(void *));
	PGC_COPY(slots + to, slots + from, count);
	CHECK(!memcmp(slots, expected, SIZE));
	if (barrier)
		expect_cards(count ? to : SIZE_MAX, count ? to + count - 1 : 0);
}

int main(void)
{
	slots = (void **)mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			      0);
	barrier = pgc_barrier_open("software", slots, SIZE);
	check_stores();
	if (barrier) {
		CHECK(pgc_barrier_track(barrier, slots, SIZE) == 0);
		PGC_STORE(slots[SLOTS - 1], value_after_a_harvest());
		expect_cards(SLOTS - 1, SLOTS - 1);
		printf("cards of %d, %s\n", 1 << pgc_barrier_card_shift(barrier),
		       pgc_barrier_capabilities(barrier) & PGC_BARRIER_CONCURRENT ? "concurrent" :
										    "in pauses");
	} else {
		puts(pgc_error());
	}
	check_copy(1000, 1003, 3000);
	check_copy(1003, 1000, 3000);
	check_copy(4095, 0, 2);
	check_copy(5, 0, 0);
	return 0;
}
