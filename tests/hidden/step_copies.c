// SPDX-License-Identifier: MIT
/*
 * step_copies LIBRARY...: steps through every copy of each library, and after each instruction
 * plays a moving collector: what is neither pinned nor in a slot dies, and the rest moves unless it
 * is pinned. The arrays must end up as they do with no collector.
 */
#include "heap/slots.h"
#include "hidden/copy.h"
#include "hidden/stepper.h"
#include "roots/scan.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* Each byte of an address, up to the fifth, changes in a move. Nothing is pinned by chance. */
#define ARENA_SIZE (heap.is_narrow ? 2 * GIB : 5 * GIB)

enum { WORDS = 8192, PAYLOADS = 512, PAYLOAD_SIZE = 8, SEEDS = 2 };

long static_spare[COPY_SPARE_SIZE / sizeof(long)];
__thread long thread_spare[COPY_SPARE_SIZE / sizeof(long)];

/* What a slot points to. It is never read, so it needs no memory. */
struct payload {
	uintptr_t address, next_address;
	bool is_pinned, is_dead;
	uintptr_t died_at;
};

static struct copy *copies;
static struct range arena;

static struct {
	enum rule rule;
	struct tally *tally;
	bool has_missed;
	size_t slot_count, payload_count, strays;
	enum slot_width width;
	uintptr_t slots[PAYLOADS];
	struct payload payloads[PAYLOADS];
	bool is_hidden[WORDS];
	uintptr_t arrays[WORDS];
} run;

void copy_register(struct copy *copy)
{
	copy->next = copies;
	copies = copy;
}

#define for_each_payload(payload)                       \
	for (struct payload * (payload) = run.payloads; \
	     (payload) < run.payloads + run.payload_count; (payload)++)

static uintptr_t new_address(void)
{
	uintptr_t address;
	bool is_taken;

	do {
		const size_t alignment = run.width == SLOT_NARROW ? PAYLOAD_SIZE : PGC_GRANULE;

		address = arena.start + (uintptr_t)random() % (ARENA_SIZE / alignment) * alignment;
		is_taken = false;
		for_each_payload(payload)
			is_taken |= payload->address == address || payload->next_address == address;
	} while (is_taken);
	return address;
}

static struct payload *payload_at(uintptr_t address)
{
	for_each_payload(payload)
		if (payload->address == address)
			return payload;
	return NULL;
}

static void pin(struct root_visitor *visitor, struct range range)
{
	bool is_stray = !visitor->is_inferring;

	for_each_payload(payload) {
		if (range.start < payload->address + PAYLOAD_SIZE && payload->address < range.end) {
			payload->is_pinned = true;
			is_stray = false;
		}
	}
	run.strays += is_stray && run.rule == RULE_DEFAULT;
}

static bool *hidden_flag(uintptr_t address)
{
	return &run.is_hidden[(address - (uintptr_t)run.arrays) / sizeof(*run.arrays)];
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name */
void __wrap_torn_slots_hide(uintptr_t address, struct root_visitor *visitor)
{
	(void)visitor;
	if (address - (uintptr_t)run.arrays < sizeof(run.arrays))
		*hidden_flag(address) = true;
}

static void miss(const char *what, uintptr_t pc)
{
	Dl_info code = { .dli_fname = "the end" };

	if (!run.has_missed && run.rule == RULE_DEFAULT) {
		dladdr((void *)pc, &code);
		fprintf(stderr, "%s, at %#lx of %s\n", what, pc - (uintptr_t)code.dli_fbase,
			code.dli_fname);
	}
	run.has_missed = true;
}

#define MEMORY_OF(variable)                                            \
	{                                                              \
		(uintptr_t) & (variable), (uintptr_t)(&(variable) + 1) \
	}

static bool scan_roots(const struct context *context)
{
	struct root_visitor visitor = { arena, .visit = pin };
	struct vectors vectors;

	context_vectors(context, &vectors);

	const struct range others[] = {
		MEMORY_OF(vectors), MEMORY_OF(static_spare), MEMORY_OF(thread_spare), { 0 }
	};

	return stepper_scan(run.rule, context, others, &visitor);
}

static void collect(const struct context *context)
{
	if (run.has_missed)
		return;

	bool moves = scan_roots(context);

	run.tally->steps += run.rule == RULE_DEFAULT;
	run.tally->refusals += !moves && run.rule == RULE_DEFAULT;
	for_each_payload(payload)
		payload->next_address = payload->is_pinned ? payload->address : 0;
	for (size_t i = 0; i < run.slot_count; i++) {
		const uintptr_t slot = run.slots[i], value = slot_load(slot, run.width);
		struct payload *payload = payload_at(value);

		if (payload && !payload->next_address)
			payload->next_address = moves ? new_address() : payload->address;
		if (payload)
			slot_store(slot, run.width, payload->next_address);
		else if (range_contains(arena, value) && !*hidden_flag(slot))
			miss("a torn slot was followed", context->pc);
	}
	for (size_t i = 0; i < run.slot_count; i++)
		*hidden_flag(run.slots[i]) = false;
	for_each_payload(payload) {
		if (!payload->next_address && !payload->is_dead)
			payload->died_at = context->pc;
		payload->is_dead |= !payload->next_address;
		payload->address = payload->next_address ?: payload->address;
		payload->is_pinned = false;
	}
}

static void fill(const struct copy *copy, unsigned int seed)
{
	const size_t size = 2 * copy->count * copy->size;
	char *bytes = (char *)run.arrays;

	ASSERT(size <= sizeof(run.arrays) && copy->size <= COPY_SPARE_SIZE &&
	       2 * copy->count * copy->slot_count <= PAYLOADS);
	srandom(seed);
	memset(static_spare, 0, sizeof(static_spare));
	memset(thread_spare, 0, sizeof(thread_spare));
	/* Any field may be a bool. */
	for (size_t i = 0; i < size; i++)
		bytes[i] = (char)(random() % 2);
	run.slot_count = run.payload_count = 0;
	run.width = copy->slot_size;
	for (size_t at = 0; at < size; at += copy->size) {
		for (size_t i = 0; i < copy->slot_count; i++) {
			const uintptr_t slot = (uintptr_t)bytes + at + copy->slots[i];
			const uintptr_t address = random() % 8 ? new_address() : 0;

			slot_store(slot, run.width, address);
			run.slots[run.slot_count++] = slot;
			if (address)
				run.payloads[run.payload_count++] =
					(struct payload){ .address = address };
		}
	}
}

/* Returns whether the rule missed nothing. */
static bool run_copy(const struct copy *copy, unsigned int seed, enum rule rule)
{
	char *a = (char *)run.arrays, *b = a + copy->count * copy->size;
	const uintptr_t arguments[STEPPER_ARGUMENTS] = { (uintptr_t)a, (uintptr_t)b, copy->count,
							 seed };
	const struct payload *expected[PAYLOADS] = { 0 };

	fill(copy, seed);
	((void (*)(void *, void *, long, long))copy->function)(a, b, (long)copy->count, seed);
	for (size_t i = 0; i < run.slot_count; i++) {
		const uintptr_t value = slot_load(run.slots[i], run.width);

		expected[i] = payload_at(value);
		ASSERT(expected[i] || !value);
	}

	fill(copy, seed);
	run.rule = rule;
	run.has_missed = false;
	stepper_call(copy->function, arguments, collect);
	for (size_t i = 0; i < run.slot_count; i++) {
		if (expected[i] && expected[i]->is_dead)
			miss("an object died", expected[i]->died_at);
		else if (slot_load(run.slots[i], run.width) !=
			 (expected[i] ? expected[i]->address : 0))
			miss("a slot has a wrong address", 0);
	}
	run.tally->missed_runs[rule] += run.has_missed;
	return !run.has_missed;
}

static bool run_library(const char *path, struct tally *tally)
{
	bool passed = true;

	copies = NULL;
	run.tally = tally;
	if (!dlopen(path, RTLD_NOW))
		fatal("%s", dlerror());
	for (const struct copy *copy = copies; copy; copy = copy->next) {
		tally->has_narrow_code |= copy->slot_size == SLOT_NARROW;
		for (unsigned int seed = 1; seed <= SEEDS; seed++, tally->runs++) {
			run_copy(copy, seed, RULE_PLAIN);
			if (copy->slot_size == SLOT_NARROW)
				run_copy(copy, seed, RULE_WIDE_ONLY);
			if (run_copy(copy, seed, RULE_DEFAULT))
				continue;
			fprintf(stderr, "MISSED in %s of %s\n", copy->name, path);
			passed = false;
		}
	}
	return passed;
}

int main(int count, char **libraries)
{
	struct tally tally = { 0 };
	bool passed = true;

	stepper_init();
	arena = stepper_map_arena(ARENA_SIZE);
	for (int i = 1; i < count; i++)
		passed &= run_library(libraries[i], &tally);
	printf("%d builds, %zu runs, %zu steps; missed by plain words %zu,", count - 1, tally.runs,
	       tally.steps, tally.missed_runs[RULE_PLAIN]);
	if (tally.has_narrow_code)
		printf(" wide rules %zu,", tally.missed_runs[RULE_WIDE_ONLY]);
	printf(" the default %zu; refused %zu; %.1f false roots a step\n",
	       tally.missed_runs[RULE_DEFAULT], tally.refusals,
	       (double)run.strays / (double)tally.steps);
	tally_require_misses(&tally);
	return !passed || tally.refusals > tally.steps / 10000;
}
