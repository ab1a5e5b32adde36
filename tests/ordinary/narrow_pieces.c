// SPDX-License-Identifier: MIT
// build: gcc -O2 -DPGC_NARROW
// build: clang -O2 -DPGC_NARROW
// on: default moving collector=g1,verify=1
/* The only copy of a narrow reference is in a vector's lane, half decoded, or half swapped. */
#include "each_instruction.h"

enum { LANES = 4 };

typedef uint32_t lanes __attribute__((vector_size(4 * LANES), may_alias));
typedef PGC_REF(long) number_ref;

static number_ref *volatile slots;
static volatile size_t size = sizeof(number_ref);

static void prepare(void)
{
	slots = new_pointers(LANES);
	for (long i = 0; i < LANES; i++)
		PGC_STORE(slots[i], new_number(i));
}

static void juggle(void)
{
	lanes all = *(lanes *)slots;
	char *first = (char *)slots, *last = (char *)(slots + LANES - 1);

	*(volatile lanes *)slots = (lanes){ 0 };
	__asm__ volatile("" : "+x"(all));
	*(volatile lanes *)slots = all;
	__asm__ volatile("pxor %0, %0" : "+x"(all) : : "memory");

	/* The upper field goes back first. Then the lower one is decoded as clang does it. */
	uint64_t pair = __atomic_exchange_n((uint64_t *)slots, 0, __ATOMIC_SEQ_CST);

	((volatile uint32_t *)slots)[1] = pair >> 32;
	__asm__ volatile("shl $3, %0; and %1, %0" : "+r"(pair) : "r"(0x7fffffff8) : "memory");
	PGC_STORE(slots[0], (long *)pair);

	for (size_t i = 0; i < size; i++) {
		char byte = first[i];

		first[i] = last[i];
		last[i] = byte;
	}
}

static long count_wrong(void)
{
	return *PGC_LOAD(slots[0]) != 3 || *PGC_LOAD(slots[1]) != 1 || *PGC_LOAD(slots[2]) != 2 ||
	       *PGC_LOAD(slots[3]) != 0;
}

int main(void)
{
	start();
	return report(collect_at_each_instruction(prepare, juggle, count_wrong));
}
