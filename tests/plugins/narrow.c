// SPDX-License-Identifier: MIT
/* Built with -DPGC_NARROW, for a host that is not. */
#include <pagegc.h>

__attribute__((visibility("default"))) void *new_narrow_pair(void *first);

void *new_narrow_pair(void *first)
{
	PGC_REF(void) *pair = pgc_new_pointers(2);

	if (pair)
		PGC_STORE(pair[0], first);
	return pair;
}
