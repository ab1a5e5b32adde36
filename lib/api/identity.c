// SPDX-License-Identifier: MIT
#include "api/objects.h"
#include "concurrent/referrers.h"
#include "weak/identities.h"

uint64_t identity_hash(const char *call, const void *object)
{
	if (attach_to_heap(call))
		return 0;

	HOLD_HEAP_LOCK;
	if (check_object(call, object))
		return 0;
	relocation_hold((uintptr_t)object);
	return identity_of((uintptr_t)object);
}

uint64_t pgc_identity_hash(const void *object)
{
	return identity_hash(__func__, object);
}
