// SPDX-License-Identifier: MIT
#include "os/filter.h"

#include <immintrin.h>

reads_any_memory uint64_t filter_words_portable(const uintptr_t *words, size_t count,
						struct range wanted)
{
	uint64_t hits = 0;

	for (size_t i = 0; i < count; i++)
		hits |= (uint64_t)range_contains(wanted, address_of(READ_ONCE(words[i]))) << i;
	return hits;
}

static reads_any_memory __attribute__((target("avx2"))) uint64_t
filter_words_avx2(const uintptr_t *words, size_t count, struct range wanted)
{
	/* AVX2 compares signed numbers only: flipping the top bit of both sides makes up for it. */
	const uint64_t top_bit = UINT64_C(1) << 63;
	const __m256i start = _mm256_set1_epi64x(wanted.start ^ top_bit);
	const __m256i size = _mm256_set1_epi64x(range_size(wanted) ^ top_bit);
	const __m256i mask = _mm256_set1_epi64x(ADDRESS_MASK);
	uint64_t hits = 0;

#pragma GCC unroll 4
	for (size_t i = count; i; i -= 4) {
		__m256i four = _mm256_and_si256(
			_mm256_loadu_si256((const __m256i *)(words + count - i)), mask);
		/* NOLINTNEXTLINE(portability-simd-intrinsics): filter_choose asks the CPU */
		__m256i inside = _mm256_cmpgt_epi64(size, _mm256_sub_epi64(four, start));

		hits = hits >> 4 | (uint64_t)_mm256_movemask_pd(_mm256_castsi256_pd(inside)) << 60;
	}
	return hits >> (64 - count) % 64;
}

static reads_any_memory __attribute__((target("avx512f"))) uint64_t
filter_words_avx512(const uintptr_t *words, size_t count, struct range wanted)
{
	const __m512i start = _mm512_set1_epi64(wanted.start);
	const __m512i size = _mm512_set1_epi64(range_size(wanted));
	const __m512i mask = _mm512_set1_epi64(ADDRESS_MASK);
	uint64_t hits = 0;

	if (count < 64)
		return filter_words_avx2(words, count, wanted);
#pragma GCC unroll 8
	for (size_t i = 0; i < 64; i += 8) {
		__m512i eight = _mm512_and_si512(_mm512_loadu_si512(words + i), mask);

		/* NOLINTNEXTLINE(portability-simd-intrinsics): filter_choose asks the CPU */
		hits |= (uint64_t)_mm512_cmplt_epu64_mask(_mm512_sub_epi64(eight, start), size)
			<< i;
	}
	return hits;
}

word_filter *filter_choose(void)
{
	__builtin_cpu_init();
	return __builtin_cpu_supports("avx512f") ? filter_words_avx512 :
	       __builtin_cpu_supports("avx2")	 ? filter_words_avx2 :
						   filter_words_portable;
}

reads_any_memory uint64_t filter_narrow_portable(const uint32_t *values, size_t count,
						 struct range wanted)
{
	typedef uint32_t unaligned __attribute__((aligned(1), may_alias));
	uint64_t hits = 0;

	for (size_t i = 0; i < count; i++) {
		uintptr_t address = (uintptr_t)((const volatile unaligned *)values)[i]
				    << NARROW_SHIFT;

		hits |= (uint64_t)range_contains(wanted, address) << i;
	}
	return hits;
}

/* The narrow values that stand for its addresses. The very last is left out: no heap has it. */
static struct range narrowed(struct range addresses)
{
	const uintptr_t step = 1 << NARROW_SHIFT, last = NARROW_REACH - step;

	return (struct range){ align_up(min_size(addresses.start, last), step) >> NARROW_SHIFT,
			       align_up(min_size(addresses.end, last), step) >> NARROW_SHIFT };
}

static reads_any_memory __attribute__((target("avx2"))) uint64_t
filter_narrow_avx2(const uint32_t *values, size_t count, struct range wanted)
{
	const uint32_t top_bit = UINT32_C(1) << 31;
	const __m256i start = _mm256_set1_epi32(narrowed(wanted).start ^ top_bit);
	const __m256i size = _mm256_set1_epi32(range_size(narrowed(wanted)) ^ top_bit);
	uint64_t hits = 0;

#pragma GCC unroll 4
	for (size_t i = count; i; i -= 8) {
		__m256i eight = _mm256_loadu_si256((const __m256i *)(values + count - i));
		/* NOLINTNEXTLINE(portability-simd-intrinsics): narrow_filter_choose asks the CPU */
		__m256i inside = _mm256_cmpgt_epi32(size, _mm256_sub_epi32(eight, start));

		hits = hits >> 8 | (uint64_t)_mm256_movemask_ps(_mm256_castsi256_ps(inside)) << 56;
	}
	return hits >> (64 - count) % 64;
}

static reads_any_memory __attribute__((target("avx512f"))) uint64_t
filter_narrow_avx512(const uint32_t *values, size_t count, struct range wanted)
{
	const __m512i start = _mm512_set1_epi32(narrowed(wanted).start);
	const __m512i size = _mm512_set1_epi32(range_size(narrowed(wanted)));
	uint64_t hits = 0;

	if (count < 64)
		return filter_narrow_avx2(values, count, wanted);
#pragma GCC unroll 4
	for (size_t i = 0; i < 64; i += 16) {
		/* NOLINTNEXTLINE(portability-simd-intrinsics): narrow_filter_choose asks the CPU */
		__m512i offsets = _mm512_sub_epi32(_mm512_loadu_si512(values + i), start);

		hits |= (uint64_t)_mm512_cmplt_epu32_mask(offsets, size) << i;
	}
	return hits;
}

narrow_filter *narrow_filter_choose(void)
{
	__builtin_cpu_init();
	return __builtin_cpu_supports("avx512f") ? filter_narrow_avx512 :
	       __builtin_cpu_supports("avx2")	 ? filter_narrow_avx2 :
						   filter_narrow_portable;
}
