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
