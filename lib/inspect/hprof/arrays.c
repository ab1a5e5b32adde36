// SPDX-License-Identifier: MIT
#include "inspect/hprof/arrays.h"

#include "inspect/hprof/classes.h"

void id_array_begin(struct array_writer *writer, size_t class_number, size_t count)
{
	size_t most = writer->piece_bytes / ID_SIZE, length = min_size(count, most);

	writer->left = count;
	writer->left_in_piece = count > most ? most - 1 : count;
	hprof_begin_entry(writer->file, ENTRY_OBJECT_ARRAY,
			  ORIGIN_SIZE + 4 + ID_SIZE + length * ID_SIZE);
	hprof_put_origin(writer->file, piece_id(writer->object, writer->piece));
	hprof_put(writer->file, length, 4);
	hprof_put_id(writer->file, class_id(class_number));
	writer->piece = (writer->piece | 1) + 2;
}

void id_array_put(struct array_writer *writer, uint64_t id)
{
	if (!writer->left)
		return;
	if (unlikely(!writer->left_in_piece)) {
		hprof_put_id(writer->file, piece_id(writer->object, writer->piece));
		id_array_begin(writer, CLASS_MORE, writer->left);
	}
	hprof_put_id(writer->file, id);
	writer->left--;
	writer->left_in_piece--;
}

void id_array_fill(struct array_writer *writer, size_t left)
{
	while (writer->left > left)
		id_array_put(writer, 0);
}

void byte_array_begin(struct array_writer *writer, size_t count)
{
	writer->left = count;
	writer->left_in_piece = min_size(count, writer->piece_bytes);
	hprof_begin_entry(writer->file, ENTRY_PRIMITIVE_ARRAY,
			  ORIGIN_SIZE + 4 + 1 + writer->left_in_piece);
	hprof_put_origin(writer->file, piece_id(writer->object, writer->piece));
	hprof_put(writer->file, writer->left_in_piece, 4);
	hprof_put(writer->file, VALUE_BYTE, 1);
	writer->piece += 2;
}

void byte_array_put(struct array_writer *writer, const char *bytes, size_t count)
{
	for (size_t part; count && writer->left; bytes += part, count -= part) {
		if (!writer->left_in_piece)
			byte_array_begin(writer, writer->left);
		part = min_size(count, writer->left_in_piece);
		output_bytes(&writer->file->output, bytes, part);
		writer->left -= part;
		writer->left_in_piece -= part;
	}
}

void byte_array_fill(struct array_writer *writer)
{
	while (writer->left)
		byte_array_put(writer, "", 1);
}
