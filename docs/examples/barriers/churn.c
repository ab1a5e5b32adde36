// SPDX-License-Identifier: MIT
/* churn [STEPS]: stores young objects into old ones, and prints a checksum of what is left. */
#include <pagegc.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLOTS = 50000, GARBAGE_BYTES = 500 };

struct node {
	PGC_REF(struct node) next;
	long value;
};

static void *or_fail(void *object)
{
	if (!object)
		errx(1, "%s", pgc_error());
	return object;
}

int main(int argc, char **argv)
{
	long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 400000;
	unsigned long random = 1, sum = 0;

	if (pgc_init("young-size=1m"))
		errx(1, "%s", pgc_error());

	const pgc_type *type = PGC_TYPE(struct node, next);
	PGC_REF(struct node) *table = or_fail(pgc_new_pointers(SLOTS));
	PGC_REF(struct node) fresh;

	for (long step = 0; step < steps; step++) {
		struct node *node = or_fail(pgc_new(type));

		random = random * 6364136223846793005UL + 1;

		size_t slot = (random >> 33) % SLOTS;
		struct node *old = PGC_LOAD(table[slot]);

		node->value = step;
		PGC_STORE(fresh, node);
		if (old && step % 4)
			PGC_STORE(old->next, node);
		else
			PGC_COPY(&table[slot], &fresh, 1);
		or_fail(pgc_new_bytes(GARBAGE_BYTES));
	}
	for (size_t slot = 0; slot < SLOTS; slot++)
		for (struct node *node = PGC_LOAD(table[slot]); node; node = PGC_LOAD(node->next))
			sum = sum * 31 + node->value;
	printf("checksum %lx\n", sum);
	return 0;
}
