// SPDX-License-Identifier: MIT
/* Ordinary loops, written with no thought for a collector. */
#include <pagegc.h>

#include "hidden/loop.h"

#include <string.h>

struct point {
	int x, y, z;
};

struct row {
	int cells[4];
};

struct record {
	long first;
	char text[1000];
	long last;
};

/* Array walks. */

LOOP(add_up, int)
{
	long sum = 0;

	for (long i = 0; i < n; i++)
		sum += a[i];
	return sum;
}

LOOP(walk, long)
{
	long sum = 0;

	for (const long *end = a + n; a < end; a++)
		sum ^= *a;
	return sum;
}

LOOP(count_down, short)
{
	long sum = 0;

	while (n--)
		sum += *a++;
	return sum;
}

LOOP(fill, int)
{
	for (long i = 0; i < n; i++)
		a[i] = i * k;
	return 0;
}

LOOP(search, char)
{
	for (long i = 0; i < n; i++)
		if (a[i] == (char)k)
			return i;
	return -1;
}

LOOP(prefix, long)
{
	for (long i = 1; i < n; i++)
		a[i] += a[i - 1];
	return 0;
}

LOOP(bisect, int)
{
	long low = 0, high = n;

	while (high - low > 1) {
		long middle = (low + high) / 2;

		if (a[middle] > k)
			high = middle;
		else
			low = middle;
	}
	return low;
}

SIZED_LOOP(histogram, int, unsigned char, char)
{
	for (long i = 0; i < n; i++)
		a[b[i]]++;
	return 0;
}

LOOP(two_passes, int)
{
	long sum = 0;

	for (long i = 0; i < n; i++)
		sum += a[i];
	for (long i = 0; i < n; i++)
		a[i] -= sum;
	return sum;
}

/* Several arrays. */

LOOP(copy, long)
{
	for (long i = 0; i < n; i++)
		a[i] = b[i];
	return 0;
}

LOOP(add_arrays, float)
{
	for (long i = 0; i < n; i++)
		c[i] = a[i] + b[i];
	return 0;
}

LOOP(dot, int)
{
	long sum = 0;

	for (long i = 0; i < n; i++)
		sum += (long)a[i] * b[i];
	return sum;
}

SIZED_LOOP(widen, long, char, short)
{
	for (long i = 0; i < n; i++)
		a[i] = b[i] + c[i];
	return 0;
}

LOOP(compare, char)
{
	while (n-- && *a == *b)
		a++, b++;
	return n;
}

LOOP(swap, long)
{
	for (long i = 0; i < n; i++) {
		long kept = b[i];

		b[i] = c[i];
		c[i] = kept;
	}
	return 0;
}

LOOP(stencil, double)
{
	for (long i = 1; i < n - 1; i++)
		b[i] = c[i - 1] + c[i] + c[i + 1];
	return 0;
}

LOOP(merge, int)
{
	long sum = 0;

	for (long left = 0, right = 0; left + right < n;)
		a[left + right] = 0, sum += b[left] < c[right] + left % 2 ? left++ : right++;
	return sum;
}

SIZED_LOOP(gather, long, long, char)
{
	for (long i = 0; i < n; i++)
		a[i] = b[(size_t)c[i]];
	return 0;
}

LOOP(through_stack, int)
{
	int buffer[2000];

	for (long i = 0; i < n; i++)
		buffer[i] = call(a[i]);
	for (long i = 0; i < n; i++)
		b[i] = buffer[n - 1 - i];
	return 0;
}

LOOP(through_vla, long)
{
	long buffer[n];

	for (long i = 0; i < n; i++)
		buffer[i] = a[i] * k;
	for (long i = k; i < k + n; i++)
		b[i - k] = call(buffer[i - k]);
	return 0;
}

LOOP(through_aligned, long)
{
	_Alignas(64) long buffer[100];
	volatile long varying[n];

	varying[0] = k;
	for (long i = k; i < k + n; i++)
		buffer[i - k] = call(a[i - k]);
	for (long i = k; i < k + n; i++)
		b[i - k] = call(buffer[i - k]) + varying[0];
	return 0;
}

LOOP(from_static, short)
{
	static short table[100];

	for (long i = 0; i < n; i++)
		table[i] += a[i], b[i] = table[i];
	return 0;
}

/* Backwards. */

LOOP(add_backward, long)
{
	long sum = 0;

	for (long i = n - 1; i >= 0; i--)
		sum = sum / 2 + a[i];
	return sum;
}

LOOP(copy_backward, int)
{
	while (n--)
		b[n] = c[n] + 1;
	return 0;
}

LOOP(reverse_copy, int)
{
	for (long i = 0; i < n; i++)
		a[n - 1 - i] = b[i];
	return 0;
}

SIZED_LOOP(reverse_widen, long, char, int)
{
	for (long i = 0; i < n; i++)
		a[n - 1 - i] = b[i] + c[n - 1 - i];
	return 0;
}

LOOP(reverse, char)
{
	for (char *end = a + n - 1; a < end; a++, end--) {
		char kept = *a;

		*a = *end;
		*end = kept;
	}
	return 0;
}

LOOP(shift_up, long)
{
	for (long i = n - 1; i > 0; i--)
		a[i] = a[i - 1] + 1;
	return 0;
}

LOOP(insertion_sort, int)
{
	for (long i = 1; i < n; i++) {
		int value = a[i] - i % 2;
		long at = i;

		for (; at > 0 && at > i - 3 && a[at - 1] > value; at--)
			a[at] = a[at - 1];
		a[at] = value;
	}
	return 0;
}

/* Strides. */

LOOP(every_third, int)
{
	long sum = 0;

	for (long i = 0; i < n; i += 3)
		sum += a[i];
	return sum;
}

LOOP(varying_stride, long)
{
	for (long i = 0; i < n; i += k % 2 + 1)
		a[i] = b[i] + 1;
	return 0;
}

LOOP(fields, struct point)
{
	for (long i = 0; i < n; i++)
		a[i].z = b[i].x + c[i].y;
	return 0;
}

LOOP(far_field, struct record)
{
	long sum = 0;

	for (long i = 0; i < n; i++)
		sum += a[i].last + b[i].first;
	return sum;
}

LOOP(far_field_backward, struct record)
{
	for (long i = n - 1; i >= 0; i--)
		a[i].last = call(b[i].last);
	return 0;
}

LOOP(columns, struct row)
{
	long sum = 0;

	for (int column = 0; column < 4; column++)
		for (long i = 0; i < n; i++)
			sum += a[i].cells[column];
	return sum;
}

LOOP(transpose, struct row)
{
	for (long i = 0; i < n; i++)
		for (int j = 0; j < 4; j++)
			((int *)a)[j * n + i] = b[i].cells[j];
	return 0;
}

/* Indexes that start far from zero. */

LOOP(offset, int)
{
	long sum = 0;

	for (long i = k; i < k + n; i++)
		sum += a[i - k] * i;
	return sum;
}

SIZED_LOOP(offset_pair, long, int, char)
{
	for (long i = k; i < k + n; i++)
		a[i - k] = b[i - k] + c[i - k] + i;
	return 0;
}

LOOP(offset_int, long)
{
	for (int i = k; i < (int)(k + n); i++)
		a[i - (int)k] = b[i - (int)k] + i;
	return 0;
}

LOOP(offset_negative, int)
{
	for (long i = -k; i < n - k; i++)
		b[i + k] = c[i + k] ^ i;
	return 0;
}

LOOP(offset_constant, long)
{
	for (long i = 5000; i < n + 5000; i++)
		a[i - 5000] = b[i - 5000] * i;
	return 0;
}

LOOP(offset_backward, short)
{
	long sum = 0;

	for (long i = k + n; i > k; i--)
		sum += a[i - k - 1] * i;
	return sum;
}

LOOP(offset_struct, struct point)
{
	for (long i = k; i < k + n; i++)
		a[i - k].y = b[i - k].z + i;
	return 0;
}

LOOP(one_based, double)
{
	for (long i = 1; i <= n; i++)
		a[i - 1] = b[i - 1] * i;
	return 0;
}

LOOP(offset_shifted, struct row)
{
	long sum = 0;

	for (long i = k + n; i-- > k;)
		sum += a[i - k].cells[0] + i + ((int *)b)[i - k] + ((char *)c)[i - k];
	return sum;
}

LOOP(offset_constant_backward, struct record)
{
	long sum = 0;

	for (int i = (int)(5000 + n); i-- > 5000;)
		sum += a[i - 5000].first + 1;
	return sum;
}

/* The pointer for `b` starts well before it. */
LOOP(lagging, struct record)
{
	for (long i = 0; i < n; i++)
		a[i].first += call(i) + (i >= 7 ? b[i - 7].first : 0);
	return 0;
}

LOOP(lagging_by_variable, struct record)
{
	for (long i = 0; i < n; i++)
		a[i].first += call(i + k) + (i >= k % 8 ? b[i - k % 8].first : 0);
	return 0;
}

/* Calls: the loop's values are in a caller's frame. */

LOOP(call_each, long)
{
	long sum = 0;

	for (long i = 0; i < n; i++)
		sum += call(a[i]);
	return sum;
}

LOOP(call_between, int)
{
	for (long i = 0; i < n; i++)
		a[i] = call(b[i]);
	return 0;
}

LOOP(call_offset, int)
{
	for (long i = k; i < k + n; i++)
		a[i - k] = call(i);
	return 0;
}

SIZED_LOOP(call_offset_three, long, int, short)
{
	for (long i = k; i < k + n; i++)
		a[i - k] = call(i) + b[i - k] + c[i - k];
	return 0;
}

LOOP(call_backward, long)
{
	for (long i = k + n - 1; i >= k; i--)
		a[i - k] = call(i);
	return 0;
}

LOOP(call_libc, struct row)
{
	long sum = 0;

	for (long i = k; i < k + n; i++)
		sum += memcmp(&a[i - k], &b[i - k], k % 2 + 8) == 0 ? i : 1;
	return sum;
}

LOOP(call_spilled, long)
{
	long *d = object(3), *e = object(4), *f = object(5), *g = object(6), *h = object(7);

	for (long i = k; i < k + n; i++)
		a[i - k] = call(i) + b[i - k] + c[i - k] + d[i - k] + e[i - k] + f[i - k] +
			   g[i - k] + h[i - k];
	return 0;
}

/* gcc sees which scratch registers this leaves alone, and its callers use those. */
static __attribute__((noinline)) long triple(long value)
{
	return 3 * value;
}

LOOP(call_local, int)
{
	for (long i = k; i < k + n; i++)
		a[i - k] = triple(i) + b[i - k] + c[i - k];
	return 0;
}

LOOP(call_local_spilled, long)
{
	long *d = object(3), *e = object(4), *f = object(5), *g = object(6), *h = object(7);

	for (long i = k; i < k + n; i++)
		a[i - k] = triple(i) + b[i - k] + c[i - k] + d[i - k] + e[i - k] + f[i - k] +
			   g[i - k] + h[i - k];
	return 0;
}

__attribute__((noinline)) void many_arguments(long p, long q, long r, long s, int *a, int *b,
					      long from, long to)
{
	for (long i = from; i < to; i++)
		a[i - from] = call(i) * p + b[i - from] * q + call(r) * s;
}

LOOP(stack_arguments, int)
{
	many_arguments(call(1), k, n, k + 1, a, b, k, k + n);
	return 0;
}

static __attribute__((noinline)) long descend(int *a, long from, long to, int depth)
{
	long sum = 0;

	for (long i = from; i < to; i++)
		sum += (depth ? descend(a, i, i + 2, depth - 1) : call(i)) + a[i - from];
	return sum;
}

LOOP(recursive, int)
{
	return descend(a, k, k + n / 2, 2);
}

/* Allocation. */

LOOP(allocate_each, void *)
{
	for (long i = 0; i < n; i++)
		a[i] = pgc_new_bytes(24);
	return 0;
}

SIZED_LOOP(allocate_offset, void *, long, char)
{
	for (long i = k; i < k + n; i++) {
		long *box = pgc_new_bytes(sizeof(*box));

		*box = b[i - k] + i;
		a[i - k] = box;
	}
	return 0;
}

LOOP(allocate_list, long)
{
	void **list = NULL;

	for (long i = k + n - 1; i >= k; i--) {
		void **node = pgc_new_pointers(2 * sizeof(*node) / sizeof(PGC_REF(void)));

		node[0] = list;
		node[1] = (void *)(a[i - k] * i | 1);
		list = node;
	}
	return (long)list;
}

/* The rest spells out what newer compilers make of some loops, so that every compiler does. */
static inline __attribute__((always_inline)) void hold_across_call(uintptr_t *x, uintptr_t *y)
{
	asm volatile("" : "+r"(*x), "+r"(*y));
	call(0);
	asm volatile("" : "+r"(*x), "+r"(*y));
}

/* clang 19 multiplies by 28 with no instruction that names it, and subtracts nothing. */
SIZED_LOOP(odd_factors, char[28], char, char)
{
	uintptr_t base = (uintptr_t)a, index = k + n, product;

	/* It drops the top bits of the index, and names the size only in a step down. */
	asm("mov %2, %1; not %1; btr $63, %1; btr $62, %1; add %1, %0;"
	    "lea (%1,%1,8), %1; lea (%1,%1,2), %1; add %1, %0"
	    : "+&r"(base), "=&r"(product)
	    : "r"(index));
	hold_across_call(&base, &index);
	asm("add $-28, %0; lea 56(%0), %0;"
	    "lea (%2,%2,8), %1; lea (%1,%1,2), %1; add %2, %1; add %1, %0"
	    : "+&r"(base), "=&r"(product)
	    : "r"(index));
	return *(char *)base;
}

#ifdef PGC_NARROW
/* gcc 14 walks arrays in opposite directions like this. */
LOOP(sum_of_references, long)
{
	uintptr_t sum = (uintptr_t)a / 8 + (uintptr_t)b / 8 + n - 1, walker = (uintptr_t)a;

	hold_across_call(&sum, &walker);
	return *(long *)(sum * 8 - walker);
}

LOOP(half_decoded, int)
{
	uintptr_t half = (uintptr_t)a / 4 + n - 1, distance = (uintptr_t)b / 8 - (uintptr_t)a / 8;

	hold_across_call(&half, &distance);
	half *= 4;
	hold_across_call(&half, &distance);
	return *(int *)(half + distance * 8);
}
#endif
