// SPDX-License-Identifier: MIT
#include "support/cycles.h"
#include "support/child.h"

#include <pagegc.h>

#include <stdio.h>

void run_cycle_to(enum step step)
{
	scrub_stack();
	cycle_hold_at(step);
	if (cycle_step())
		cycle_complete();
	else
		pgc_collect_concurrently();
	CHECK(cycle_step() == step);
}

struct link *new_link(uint64_t value)
{
	static const pgc_type *type;

	if (!type)
		type = pgc_type_define("link", sizeof(struct link), (size_t[]){ 0 }, 1);

	struct link *link = pgc_new(type);

	CHECK(link);
	link->value = value;
	return link;
}

struct link *new_pair(uint64_t value)
{
	struct link *pair = new_link(value);

	struct link *second = new_link(~value);

	/* The holder is the newest object, so no barrier needs to see the store. */
	second->next = pair;
	return second;
}

void check_pair(const struct link *pair, uint64_t value)
{
	CHECK(pair && pair->value == ~value && pair->next && pair->next->value == value);
}

__attribute__((noinline)) static void fill(struct link **pairs, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct link *pair = new_pair(i);

		pgc_copy_and_mark(&pairs[i], &pair, 1);
	}
}

struct link **new_old_pairs(size_t count)
{
	struct link **pairs = pgc_new_fixed_pointers(count);

	CHECK(pairs);
	fill(pairs, count);
	scrub_stack();
	pgc_collect();
	return pairs;
}

const char *run_with_cycles(const char *collector, const char *options, void (*body)(void))
{
	static struct outcome outcome;
	char all[512];

	snprintf(all, sizeof(all),
		 "collector=%s,heap-max=32m,workers=2,marking-trigger=100,log=stderr,%s", collector,
		 options);
	outcome = run_child(all, body);
	if (outcome.status)
		fail_msg("With \"%s\":\n%s", all, outcome.output);
	return outcome.output;
}
