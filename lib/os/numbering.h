/* SPDX-License-Identifier: MIT */
/* Numbers distinct keys from 0, as they come. It is in mapped memory, and all zero when empty. */
#pragma once
#include "base/base.h"

struct numbering {
	struct numbered {
		uint64_t key;
		size_t number_plus_1;
	} * slots;
	size_t count;
	unsigned int bits;
};

#define NO_NUMBER SIZE_MAX

/* A new key gets the former `count`; or NO_NUMBER if there is no memory. */
size_t number_of(struct numbering *numbering, uint64_t key);
bool numbering_has(const struct numbering *numbering, uint64_t key);
void numbering_free(struct numbering *numbering);
