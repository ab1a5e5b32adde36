// SPDX-License-Identifier: MIT
#include "support/chain.h"

#include <pagegc.h>

#include "base/base.h"
#include "cycle/collector.h"
#include "support/child.h"
#include "support/steps.h"

#include <string.h>
#include <unistd.h>

enum { LINKS = 4, MAX_WORKERS = 8 };

static const pgc_type *chain_type;

static void define_chain(void)
{
	size_t offsets[] = { offsetof(struct chain, next), offsetof(struct chain, bytes) };

	chain_type = pgc_type_define("chain", sizeof(struct chain), offsets, ARRAY_SIZE(offsets));
}

struct chain *new_chain(uint64_t seed)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct chain *head = NULL;

	pthread_once(&once, define_chain);
	for (uint64_t length = 1; length <= LINKS; length++) {
		struct chain *link = pgc_new(chain_type);
		uint64_t *bytes = pgc_new_bytes(sizeof(*bytes));

		CHECK(link && bytes && !link->next && !link->seed && !*bytes);
		*bytes = ~seed;
		*link = (struct chain){ head, bytes, seed, length };
		head = link;
	}
	return head;
}

void check_chain(const struct chain *chain, uint64_t seed)
{
	for (uint64_t length = LINKS; length; length--, chain = chain->next)
		CHECK(chain && chain->seed == seed && chain->length == length &&
		      *chain->bytes == ~seed);
	CHECK(!chain);
}

static void overwrite(size_t total)
{
	for (size_t size = 8; total > size; total -= size, size = size % 200 + 16) {
		void *garbage = pgc_new_bytes(size);

		CHECK(garbage);
		memset(garbage, 0xdd, size);
	}
}

void collect_and_overwrite(void)
{
	void (*const collections[])(void) = { pgc_collect_young, pgc_collect, pgc_collect_young,
					      pgc_collect_concurrently };

	for (size_t i = 0; i < ARRAY_SIZE(collections) - !collector->is_concurrent; i++) {
		scrub_stack();
		collections[i]();
		overwrite(in_guest() ? 32 * KIB : 256 * KIB);
	}
}

static struct {
	void (*work)(unsigned int index);
	unsigned long rounds[MAX_WORKERS];
	bool over;
} race;

static void *keep_working(void *index)
{
	unsigned long *rounds = &race.rounds[(uintptr_t)index];

	while (!READ_ONCE(race.over)) {
		race.work((uintptr_t)index);
		WRITE_ONCE(*rounds, *rounds + 1);
	}
	return NULL;
}

/* Full collections would cut every cycle short before it has moved anything. */
static bool relocates(void)
{
	return !strcmp(collector->name, "z");
}

void collect_during(void (*work)(unsigned int index), unsigned int count, unsigned int times)
{
	pthread_t threads[MAX_WORKERS];

	CHECK(count <= MAX_WORKERS);
	memset(&race, 0, sizeof(race));
	race.work = work;
	for (uintptr_t i = 0; i < count; i++)
		threads[i] = spawn(keep_working, (void *)i);
	for (unsigned int i = 0; i < count; i++)
		while (!READ_ONCE(race.rounds[i]))
			usleep(100);
	for (unsigned int i = in_guest() ? times / 10 + 1 : times; i; i--) {
		if (relocates() && i % 8 == 1)
			pgc_collect_concurrently();
		else
			(i % 8 ? pgc_collect_young : pgc_collect)();
		overwrite(4 * KIB);
		usleep(50);
	}
	WRITE_ONCE(race.over, true);
	for (unsigned int i = 0; i < count; i++)
		join(threads[i]);
}
