// SPDX-License-Identifier: MIT
#include "os/filter.h"

reads_any_memory uint64_t filter_words_portable(const uintptr_t *words, size_t count,
						struct range wanted)
{
	uint64_t hits = 0;

	for (size_t i = 0; i < count; i++)
		hits |= (uint64_t)range_contains(wanted, address_of(READ_ONCE(words[i]))) << i;
	return hits;
}

#ifndef __x86_64__
word_filter *filter_choose(void)
{
	return filter_words_portable;
}
#endif
