/* SPDX-License-Identifier: MIT */
/* Reads the numbers in unwind tables and in machine code, never past an end. */
#pragma once
#include "base/base.h"

#include <string.h>

struct bytes {
	uintptr_t at, end;
	bool failed; /* stays set, and every read then gives 0 */
};

static inline uint64_t bytes_fail(struct bytes *bytes)
{
	bytes->failed = true;
	bytes->at = bytes->end;
	return 0;
}

/* Splits off the next `size` bytes. */
static inline struct bytes bytes_take(struct bytes *bytes, uint64_t size)
{
	if (size > bytes->end - bytes->at)
		size = bytes_fail(bytes);
	bytes->at += size;
	return (struct bytes){ bytes->at - size, bytes->at, bytes->failed };
}

static inline uint64_t bytes_unsigned(struct bytes *bytes, size_t size)
{
	struct bytes field = bytes_take(bytes, size);
	uint64_t value = 0;

	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "low bytes come first");
	if (!field.failed)
		memcpy(&value, (const void *)field.at, size);
	return value;
}

static inline int64_t sign_extend(uint64_t value, size_t bits)
{
	return !bits || bits >= 64 ? (int64_t)value :
				     (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline int64_t bytes_signed(struct bytes *bytes, size_t size)
{
	return sign_extend(bytes_unsigned(bytes, size), 8 * size);
}

static inline uint64_t bytes_uleb(struct bytes *bytes)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		uint64_t byte = bytes_unsigned(bytes, 1);

		value |= (byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return value;
	}
	return bytes_fail(bytes);
}

static inline int64_t bytes_sleb(struct bytes *bytes)
{
	uintptr_t start = bytes->at;
	uint64_t value = bytes_uleb(bytes);

	return bytes->failed ? 0 : sign_extend(value, 7 * (bytes->at - start));
}
