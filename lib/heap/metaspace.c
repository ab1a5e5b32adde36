// SPDX-License-Identifier: MIT
#include "heap/metaspace.h"

#include <stdlib.h>

struct metadata {
	struct metadata *next;
	void (*release)(void *block);
	max_align_t block[];
};

struct loader default_loader;

static size_t used;
static struct loader *retired;

size_t metaspace_cost(size_t size)
{
	return sizeof(struct metadata) + size;
}

void *metaspace_allocate(struct loader *loader, size_t size, void (*release)(void *block))
{
	struct metadata *metadata = calloc(1, metaspace_cost(size));

	if (!metadata) {
		fail(ENOMEM, "Metaspace: the system has no memory for %zu more bytes", size);
		return NULL;
	}
	metadata->next = loader->blocks;
	metadata->release = release;
	loader->blocks = metadata;
	loader->bytes += metaspace_cost(size);
	WRITE_ONCE(used, used + metaspace_cost(size));
	return metadata->block;
}

size_t metaspace_used(void)
{
	return READ_ONCE(used);
}

bool metaspace_has_dead(void)
{
	return READ_ONCE(retired);
}

void metaspace_retire(struct loader *loader)
{
	WRITE_ONCE(used, used - loader->bytes);
	loader->next = retired;
	WRITE_ONCE(retired, loader);
}

struct loader *metaspace_free_retired(void)
{
	struct loader *loader = retired;

	if (!loader)
		return NULL;
	WRITE_ONCE(retired, loader->next);
	for (struct metadata *metadata; (metadata = loader->blocks); free(metadata)) {
		loader->blocks = metadata->next;
		if (metadata->release)
			metadata->release(metadata->block);
	}
	return loader;
}
