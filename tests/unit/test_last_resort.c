// SPDX-License-Identifier: MIT
/* The last resort of an allocation is slow, and is prepared only when all else has failed. */
#include "support/child.h"

#include <pagegc.h>

#include "base/base.h"

static unsigned int preparations;

void __real_stale_slots_find(void);

void __wrap_stale_slots_find(void)
{
	preparations++;
	__real_stale_slots_find();
}

/* Large objects start old, so each collection is a full one. */
static void drop_and_then_keep_buffers(void)
{
	static void *volatile kept[64];

	for (int i = 0; i < 64; i++)
		CHECK(pgc_new_bytes(MIB));
	CHECK(!preparations);
	for (size_t i = 0; (kept[i] = pgc_new_bytes(MIB)); i++)
		CHECK(i < 16);
	CHECK(preparations);
}

static void a_full_collection_that_makes_room_is_enough(void **state)
{
	(void)state;
	expect_success("collector=serial,heap-max=16m", drop_and_then_keep_buffers);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_collection_that_makes_room_is_enough),
	};

	return run_suite(tests);
}
