// SPDX-License-Identifier: MIT
#include "inspect/hprof/roots.h"

#include "inspect/graph.h"

enum root_group { GLOBAL, THREAD_LOCAL, STACK, OTHER, GROUP_COUNT };

static const enum root_group groups[] = {
	[PGC_ROOT_STATIC] = GLOBAL,
	[PGC_ROOT_RANGE] = GLOBAL,
	[PGC_ROOT_LOADER] = GLOBAL,
	[PGC_ROOT_HANDLE] = GLOBAL,
	[PGC_ROOT_THREAD_LOCAL] = THREAD_LOCAL,
	[PGC_ROOT_STACK] = STACK,
	[PGC_ROOT_FIBER] = STACK,
	[PGC_ROOT_SCANNER] = OTHER,
	[PGC_ROOT_FINALIZER] = OTHER,
	[PGC_ROOT_RUNTIME] = OTHER,
};

static const struct {
	enum entry_tag tag;
	size_t detail; /* the size of what follows the object: the root's address, or its thread */
} entries[GROUP_COUNT] = {
	[GLOBAL] = { ENTRY_JNI_GLOBAL, ID_SIZE },
	[THREAD_LOCAL] = { ENTRY_THREAD_BLOCK, 4 },
	[STACK] = { ENTRY_NATIVE_STACK, 4 },
	[OTHER] = { ENTRY_UNKNOWN_ROOT, 0 },
};

struct root_writer {
	struct hprof_file *file;
	const uint64_t *live;
	uint64_t *written[GROUP_COUNT];
};

static void write_root(uintptr_t object, struct pgc_root root, void *argument)
{
	struct root_writer *writer = argument;
	enum root_group group = groups[root.kind];
	size_t detail = entries[group].detail;

	/* A scanner may report more than it did for the marking. */
	if (!set_has(writer->live, object) || set_has(writer->written[group], object))
		return;
	set_add(writer->written[group], object);
	hprof_begin_entry(writer->file, entries[group].tag, ID_SIZE + detail);
	hprof_put_id(writer->file, object);
	if (detail)
		hprof_put(writer->file,
			  group == GLOBAL ? (uintptr_t)root.address : (uint64_t)root.thread,
			  detail);
}

int hprof_write_roots(struct hprof_file *file, const uint64_t *live)
{
	struct root_writer writer = { .file = file, .live = live };
	bool has_sets = true;

	for (enum root_group group = 0; group < GROUP_COUNT; group++)
		has_sets &= (writer.written[group] = set_open()) != NULL;
	if (has_sets)
		graph_each_root(write_root, &writer);
	for (enum root_group group = 0; group < GROUP_COUNT; group++)
		heap_table_close(writer.written[group]);
	return has_sets ? 0 : fail(ENOMEM, "no memory to list the roots");
}
