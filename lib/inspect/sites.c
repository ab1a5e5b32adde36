// SPDX-License-Identifier: MIT
#include "inspect/sites.h"
#include "roots/backtrace.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

static const char *name_of(const struct dl_find_object *object)
{
	const char *path = object->dlfo_link_map->l_name;

	return path + left_of(strlen(path), sizeof(((struct code_file *)NULL)->name) - 1);
}

/* Another library may have come to lie where one was unloaded. */
static bool is_same_file(const struct code_file *file, const struct dl_find_object *object)
{
	return file->range.start == (uintptr_t)object->dlfo_map_start &&
	       file->range.end == (uintptr_t)object->dlfo_map_end &&
	       file->unwind_table == (uintptr_t)object->dlfo_eh_frame &&
	       !strcmp(file->name, name_of(object));
}

static uint64_t number_of_file(struct sites *sites, uintptr_t address)
{
	struct dl_find_object object;

	if (_dl_find_object((void *)address, &object) != 0)
		return 0;
	for (size_t i = 0; i < sites->file_count; i++)
		if (is_same_file(&sites->files[i], &object))
			return i + 1;
	if (sites->file_count == MAX_CODE_FILES)
		return 0;

	struct code_file *file = &sites->files[sites->file_count];

	file->range =
		(struct range){ (uintptr_t)object.dlfo_map_start, (uintptr_t)object.dlfo_map_end };
	file->unwind_table = (uintptr_t)object.dlfo_eh_frame;
	memcpy(file->name, name_of(&object), strlen(name_of(&object)));
	return ++sites->file_count;
}

void sites_check_files(struct sites *sites)
{
	struct dl_find_object object;

	for (struct code_file *file = sites->files; file < sites->files + sites->file_count; file++)
		file->is_unloaded = _dl_find_object((void *)file->range.start, &object) != 0 ||
				    !is_same_file(file, &object);
}

static void describe_caller(struct sites *sites, const char *type, uintptr_t callers_sp)
{
	struct site_key *key = &sites->scratch;
	size_t depth = backtrace_take(callers_sp, key->calls, MAX_CALLS);
	uint64_t file = 0;

	strncpy(key->type, type, sizeof(key->type) - 1);
	key->depth = min_size(depth, MAX_CALLS);
	key->is_cut = depth > MAX_CALLS;
	for (uint64_t *call = key->calls; call < key->calls + key->depth; call++) {
		if (!file || !range_contains(sites->files[file - 1].range, *call))
			file = number_of_file(sites, *call);
		*call = address_of(*call) | file << CALL_FILE_SHIFT;
	}
}

/* The place that has the site, or the empty one where it would go. */
static uint16_t *place_of(struct sites *sites, const struct site_key *key)
{
	size_t size = offsetof(struct site_key, calls) + key->depth * sizeof(*key->calls);
	uint64_t hash = 0;

	for (const char *letter = key->type; *letter; letter++)
		hash = (hash + *letter) * GOLDEN_RATIO;
	for (size_t i = 0; i < key->depth; i++)
		hash = (hash + (hash >> 32) + key->calls[i]) * GOLDEN_RATIO;
	for (hash = scramble(hash);; hash++) {
		uint16_t *place = &sites->places[hash % ARRAY_SIZE(sites->places)];

		if (!*place || !memcmp(&sites->all[*place].key, key, size))
			return place;
	}
}

size_t sites_find(struct sites *sites, const char *type, uintptr_t callers_sp)
{
	struct site_key *key = &sites->scratch;

	/* The first file is the program's own, even if no stack leads there. */
	if (!sites->file_count)
		number_of_file(sites, getauxval(AT_PHDR));
	describe_caller(sites, type, callers_sp);

	uint16_t *place = place_of(sites, key);

	if (!*place && sites->last >= MAX_WHOLE_SITES && key->depth > SHORT_CALLS) {
		key->depth = SHORT_CALLS;
		key->is_cut = true;
		place = place_of(sites, key);
	}
	if (!*place && sites->last + 1 < MAX_SITES) {
		*place = ++sites->last;
		sites->all[*place].key = *key;
	}
	return *place;
}
