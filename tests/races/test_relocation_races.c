// SPDX-License-Identifier: MIT
/* What the program and other collections may do between the plan of a step and its pause. */
#define PGC_SOFTWARE_CARDS
#include "support/cards.h"
#include "support/chain.h"
#include "support/cycles.h"
#include "support/herd.h"
#include "support/steps.h"

#include <pagegc/references.h>
#include <pagegc/runtime.h>

#include "cycle/relocation.h"
#include "concurrent/batch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MEMBERS = 2048, TAG_SHIFT = 56 };

static struct herd herd;

static bool is_planned(size_t index)
{
	return range_contains(batch->slices, (uintptr_t)herd.targets[index]);
}

struct variant {
	uintptr_t holds_pointer;
	void *word;
};

static bool variant_has_pointer(const void *object, const void *word)
{
	const struct variant *variant = object;

	return word == &variant->word && variant->holds_pointer;
}

/* The ways in which the program comes to refer to a target. */
enum way {
	FROM_OLD,
	FROM_YOUNG,
	BY_TAGGED_POINTER,
	BY_UNION,
	BY_INTEGER_IN_UNION,
	BY_UNTYPED_WORD,
	BY_WEAK_REFERENCE,
	BY_IDENTITY,
	WAYS
};

static struct {
	void **objects; /* fixed; a variant for each target, until another object takes its place */
	char **untyped;
	uint64_t *hashes;
} referrers;

static no_inline void make_referrers(void)
{
	const pgc_type *variant =
		pgc_loader_define(NULL, &(struct pgc_layout){ .name = "variant",
							      .size = sizeof(struct variant),
							      .is_pointer = variant_has_pointer });

	referrers.objects = pgc_new_fixed_pointers(MEMBERS);
	referrers.untyped = pgc_new_untyped(MEMBERS * sizeof(void *));
	referrers.hashes = calloc(MEMBERS, sizeof(uint64_t));
	for (size_t i = 0; i < MEMBERS; i++)
		CHECK(PGC_STORE(referrers.objects[i], pgc_new(variant)));
}

/* Its page has no other reason to be part of the step. */
static struct holder *distant_holder(size_t index)
{
	return herd.holders[(index + MEMBERS / 2) % MEMBERS];
}

static void *tagged(void *pointer)
{
	return (void *)((uintptr_t)pointer | (uintptr_t)1 << TAG_SHIFT);
}

/* From its first byte to one past its last. */
static char *inside(size_t index)
{
	return (char *)herd.targets[index] + index / WAYS % (sizeof(struct target) + 1);
}

static no_inline void refer_to(size_t index)
{
	struct target *target = herd.targets[index];
	struct variant *variant = referrers.objects[index];

	switch (index % WAYS) {
	case FROM_OLD:
		PGC_STORE(distant_holder(index)->other, target);
		break;
	case FROM_YOUNG:
		CHECK(PGC_STORE(referrers.objects[index], pgc_new_pointers(1)));
		PGC_STORE(*(void **)referrers.objects[index], target);
		break;
	case BY_TAGGED_POINTER:
		PGC_STORE(distant_holder(index)->other, tagged(target));
		break;
	case BY_UNION:
	case BY_INTEGER_IN_UNION:
		variant->holds_pointer = index % WAYS == BY_UNION;
		PGC_STORE(variant->word, target);
		break;
	case BY_UNTYPED_WORD:
		PGC_STORE(referrers.untyped[index], inside(index));
		break;
	case BY_WEAK_REFERENCE:
		CHECK(PGC_STORE(referrers.objects[index], pgc_weak_new(target, NULL, NULL)));
		break;
	default:
		referrers.hashes[index] = pgc_identity_hash(target);
	}
}

static bool still_refers_to(size_t index)
{
	struct target *target = herd.targets[index];
	void *object = referrers.objects[index];

	switch (index % WAYS) {
	case FROM_OLD:
		return distant_holder(index)->other == target;
	case FROM_YOUNG:
		return *(void **)object == target;
	case BY_TAGGED_POINTER:
		return distant_holder(index)->other == tagged(target);
	case BY_UNION:
		return ((struct variant *)object)->word == target;
	case BY_INTEGER_IN_UNION:
		return (uintptr_t)((struct variant *)object)->word == herd.targets_were[index];
	case BY_UNTYPED_WORD:
		return referrers.untyped[index] == inside(index);
	case BY_WEAK_REFERENCE:
		return pgc_ref_get(object) == target;
	default:
		return referrers.hashes[index] == pgc_identity_hash(target);
	}
}

static void check_referrers(void)
{
	size_t moved[WAYS] = { 0 };

	for (size_t i = 0; i < MEMBERS; i++) {
		CHECK(still_refers_to(i));
		moved[i % WAYS] += target_has_moved(&herd, i);
	}
	for (enum way way = 0; way < BY_UNTYPED_WORD; way++)
		CHECK_AT_LEAST(moved[way], MEMBERS / WAYS / 2);
	check_herd(&herd);
}

static void pointers_made_before_the_cycle(void)
{
	make_referrers();
	herd = new_herd(MEMBERS, sizeof(struct holder));
	for (size_t i = 0; i < MEMBERS; i++)
		refer_to(i);
	run_cycle_to(STEP_NONE);
	check_referrers();
}

static void pointers_made_after_the_plan(void)
{
	static bool is_done[MEMBERS];
	size_t late = 0;

	make_referrers();
	herd = new_herd(MEMBERS, sizeof(struct holder));
	for (int step = 0; plan_step(); step++) {
		for (size_t i = 0; i < MEMBERS; i++)
			if (!is_done[i] && is_planned(i)) {
				refer_to(i);
				is_done[i] = ++late;
			}
		/* This pause, and not the step's own, then harvests the cards. */
		if (step % 2)
			collect_young();
		take_step();
	}
	CHECK_AT_LEAST(late, MEMBERS / 8 * 7);
	for (size_t i = 0; i < MEMBERS; i++)
		if (!is_done[i])
			refer_to(i);
	check_referrers();
}

enum { LARGE_WORDS = 20000 };

/* Returns its address in disguise. */
static no_inline uintptr_t make_large_referrer(void **keeper)
{
	void **array = PGC_STORE(*keeper, pgc_new_pointers(LARGE_WORDS));

	CHECK(array);
	for (size_t i = 0; i < MEMBERS; i++)
		PGC_STORE(array[2 * i + 1], herd.targets[i]);
	return disguise((uintptr_t)array);
}

static size_t count_planned(void)
{
	size_t count = 0;

	for (size_t i = 0; i < MEMBERS; i++)
		count += is_planned(i);
	return count;
}

struct numbered {
	void *slot;
	uintptr_t number;
};

/* The numbers look like the pointers that were in their place, and set no software card. */
static void a_planned_page_changes_hands(void)
{
	const pgc_type *type = pgc_type_define("numbered", 16, (size_t[]){ 0 }, 1);
	void **keeper = pgc_new_fixed_pointers(1);
	struct numbered *heir = NULL;

	herd = new_herd(MEMBERS, sizeof(struct holder));

	volatile uintptr_t place = make_large_referrer(keeper);

	for (CHECK(plan_step()); !count_planned(); CHECK(plan_step()))
		take_step();
	*keeper = NULL;
	/* Poisoned regions rest for a few collections. */
	for (int i = 0; i < 5; i++)
		collect_young();
	for (int tries = 0; disguise((uintptr_t)heir) != place; tries++)
		CHECK(tries < 16 && (heir = pgc_new_array(type, LARGE_WORDS / 2)));
	PGC_STORE(*keeper, heir);
	for (size_t i = 0; i < MEMBERS; i++)
		heir[i].number = herd.targets_were[i];
	WRITE_ONCE(heir, NULL);
	run_cycle_to(STEP_NONE);
	heir = *keeper;
	for (size_t i = 0; i < MEMBERS; i++)
		CHECK(heir[i].number == herd.targets_were[i]);
	CHECK_AT_LEAST(count_moved_targets(&herd), MEMBERS / 2);
	check_herd(&herd);
}

static void finish_and_check(void)
{
	cycle_hold_at(STEP_NONE);
	cycle_complete();
	note_places(&herd);
	run_cycle_to(STEP_NONE);
	CHECK_AT_LEAST(count_moved_targets(&herd), MEMBERS / 2);
	check_herd(&herd);
}

static void fork_and_check(void)
{
	pid_t child = fork();

	if (!child) {
		finish_and_check();
		exit(0);
	}
	await_child(child);
}

static void *run_cycles(void *unused)
{
	pgc_collect_concurrently();
	return unused;
}

static void share_the_cycle(void)
{
	cycle_hold_at(STEP_NONE);

	pthread_t threads[] = { spawn(run_cycles, NULL), spawn(run_cycles, NULL) };

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		join(threads[i]);
	cycle_complete();
}

static void interrupt_at_each_step(void (*interruption)(void))
{
	static const enum step steps[] = { STEP_SWEEP, STEP_REMEMBER, STEP_RELOCATE_START,
					   STEP_RELOCATE, STEP_SWEEP_REMAINDER };

	herd = new_herd(MEMBERS, sizeof(struct holder));
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		/* The kernel matters only with a step planned, and emulation is slow. */
		if (in_guest() && steps[i] != STEP_RELOCATE_START)
			continue;
		if (steps[i] == STEP_RELOCATE)
			CHECK(plan_step());
		run_cycle_to(steps[i]);
		interruption();
		check_herd(&herd);
		finish_and_check();
	}
}

static void a_full_collection_at_each_step(void)
{
	interrupt_at_each_step(collect_all);
}

static void a_fork_at_each_step(void)
{
	interrupt_at_each_step(fork_and_check);
}

static void more_threads_take_over_at_each_step(void)
{
	interrupt_at_each_step(share_the_cycle);
}

static void run_on(const char *barrier, void (*body)(void))
{
	char options[256];

	snprintf(options, sizeof(options), OBEDIENT_Z ",region-size=256k,barrier=%s,%s", barrier,
		 in_guest() ? "" : "stress=1000000000,verify=1");
	expect_success(options, body);
}

int main(void)
{
	const struct barrier_case cases[] = {
		BARRIER_CASE(pointers_made_after_the_plan),
		BARRIER_CASE(a_fork_at_each_step),
		/* The rest hardly depends on the barrier. */
		BARRIER_CASE(pointers_made_before_the_cycle),
		BARRIER_CASE(a_planned_page_changes_hands),
		BARRIER_CASE(a_full_collection_at_each_step),
		BARRIER_CASE(more_threads_take_over_at_each_step),
	};

	if (in_guest())
		return run_on_barrier("kmod", cases, 2, run_on);
	return run_on_barrier("uffd", cases, ARRAY_SIZE(cases), run_on) +
	       run_on_barrier("software", cases, ARRAY_SIZE(cases), run_on) +
	       run_on_barrier("none", cases, 2, run_on);
}
