// SPDX-License-Identifier: MIT
#include "api/init.h"
#include "api/objects.h"
#include "thread/world.h"
#include "weak/identities.h"

uint64_t identity_hash(const char *call, const void *object)
{
	if (require_heap(call) || world_attach())
		return 0;
	heap_lock();

	uint64_t hash = check_object(call, object) ? 0 : identity_of((uintptr_t)object);

	heap_unlock();
	return hash;
}

uint64_t pgc_identity_hash(const void *object)
{
	return identity_hash(__func__, object);
}
