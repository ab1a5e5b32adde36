// SPDX-License-Identifier: MIT
#include "inspect/labels.h"

#include "heap/model.h"
#include "trace/binding.h"

size_t label_of(uintptr_t object)
{
	if (binding->kind_name)
		return LABEL_LIBGC_KINDS + cell_page_of(object)->kind;

	uint64_t header = object_model->header(object);

	if (header_type_index(header))
		return header_type_index(header);
	if (!(header & HEADER_POINTERS))
		return LABEL_BYTES;
	return header & HEADER_AMBIGUOUS ? LABEL_UNTYPED : LABEL_POINTERS;
}

const char *label_name(size_t label)
{
	static const char *const plain[] = { "(bytes)", "(pointers)", "(untyped)" };

	if (label >= LABEL_LIBGC_KINDS)
		return binding->kind_name(label - LABEL_LIBGC_KINDS);
	return label_is_type(label) ? type_table[label]->name : plain[label - LABEL_BYTES];
}

size_t bytes_of(uintptr_t object)
{
	return object_model->header_size + object_model->size(object);
}
