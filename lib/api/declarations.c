// SPDX-License-Identifier: MIT
/* Types from PGC_TYPE and PGC_FLEXIBLE_TYPE. The compiler has checked their fields. */
#include "api/objects.h"

#include <pagegc/runtime.h>
#include <stdlib.h>
#include <string.h>

static const char *without_keyword(const char *name)
{
	static const char *const keywords[] = { "struct ", "union ", "class " };

	for (size_t i = 0; i < ARRAY_SIZE(keywords); i++)
		if (!strncmp(name, keywords[i], strlen(keywords[i])))
			return name + strlen(keywords[i]);
	return name;
}

/* The caller frees the list. NULL through fail(). */
static size_t *list_offsets(const struct pgc_declaration *declaration, size_t *count)
{
	size_t bytes = 0, *offsets;

	for (const struct pgc_field *field = declaration->fields; field->size; field++)
		bytes += field->size;
	if (!(offsets = calloc(bytes / declaration->slot_size + 1, sizeof(*offsets))))
		return fail_null(ENOMEM, "no memory for the offsets of %.80s", declaration->name);
	*count = 0;
	for (const struct pgc_field *field = declaration->fields; field->size; field++)
		for (size_t at = 0; at < field->size; at += declaration->slot_size)
			offsets[(*count)++] = field->offset + at;
	return offsets;
}

static const pgc_type *define_declared(const struct pgc_declaration *declaration)
{
	struct pgc_layout layout = { without_keyword(declaration->name), declaration->size,
				     .is_flexible = declaration->element_size };

	if (require_heap("PGC_TYPE") ||
	    (declaration->element_size == 1 && !(layout.element = PGC_TYPE(char))))
		return NULL;

	size_t *offsets = list_offsets(declaration, &layout.pointer_count);

	if (!(layout.pointer_offsets = offsets))
		return NULL;

	const pgc_type *type = define_type("PGC_TYPE", declaration->slot_size, NULL, &layout);

	free(offsets);
	return type;
}

/*
 * No lock is held, since defining a type may collect and run finalizers, which may come here too.
 * So threads that race each define one, and the losers' stay unused. The release publishes the
 * winner's type to the macros, and the acquire to the losers.
 */
const pgc_type *pgc_type_declare(const pgc_type **cache, const struct pgc_declaration *declaration)
{
	const pgc_type *type = define_declared(declaration), *first = NULL;

	if (type && !__atomic_compare_exchange_n(cache, &first, type, false, __ATOMIC_ACQ_REL,
						 __ATOMIC_ACQUIRE))
		return first;
	return type;
}
