// SPDX-License-Identifier: MIT
// build: gcc -O0
// build: clang -O2
// on: default moving drop-in verify=1 collector=g1,verify=1 collector=z,barrier=mprotect
/* A generic swap goes byte by byte. Meanwhile neither slot holds a pointer, nor does any root. */
#include "each_instruction.h"

static long **volatile left, **volatile right;
static volatile size_t size = sizeof(long *);

static void prepare(void)
{
	left = new_pointers(1);
	right = new_pointers(1);
	*left = new_number(1);
	/* So that the addresses differ in several bytes. */
	for (int i = 0; i < 5000; i++)
		*(volatile long *)new_bytes(sizeof(long)) = 0;
	*right = new_number(2);
}

static void swap(void)
{
	char *a = (char *)left, *b = (char *)right;

	for (size_t i = 0; i < size; i++) {
		char byte = a[i];

		a[i] = b[i];
		b[i] = byte;
	}
}

static long count_wrong(void)
{
	return **left != 2 || **right != 1;
}

int main(void)
{
	start();
	return report(collect_at_each_instruction(prepare, swap, count_wrong));
}
