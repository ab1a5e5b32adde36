// SPDX-License-Identifier: MIT
/* A stream is malloc memory, and keeps its buffer or cookie until it is closed. */
#include <pagegc.h>

#include "os/rebind.h"
#include "roots/holds.h"

#include <stdio.h>
#include <wchar.h>

WRAPS_LIBC(setvbuf)
WRAPS_LIBC(setbuf)
WRAPS_LIBC(setbuffer)
WRAPS_LIBC(fopencookie)
WRAPS_LIBC(fmemopen)
WRAPS_LIBC(open_memstream)
WRAPS_LIBC(open_wmemstream)
WRAPS_LIBC(fclose)
WRAPS_LIBC(pclose)

/* Added to a stream's address, each makes the key of a hold. */
enum part { BUFFER, COOKIE, LENGTH, PART_COUNT };

static FILE *keep(FILE *stream, enum part part, const void *object)
{
	if (stream)
		hold_value((uintptr_t)stream + part, object);
	return stream;
}

WEAK_EXPORT int setvbuf(FILE *stream, char *buffer, int mode, size_t size)
{
	int result = LIBC(setvbuf)(stream, buffer, mode, size);

	if (result == 0)
		keep(stream, BUFFER, buffer);
	return result;
}

WEAK_EXPORT void setbuf(FILE *stream, char *buffer)
{
	LIBC(setbuf)(stream, buffer);
	keep(stream, BUFFER, buffer);
}

WEAK_EXPORT void setbuffer(FILE *stream, char *buffer, size_t size)
{
	LIBC(setbuffer)(stream, buffer, size);
	keep(stream, BUFFER, buffer);
}

WEAK_EXPORT FILE *fopencookie(void *cookie, const char *mode, cookie_io_functions_t functions)
{
	return keep(LIBC(fopencookie)(cookie, mode, functions), COOKIE, cookie);
}

WEAK_EXPORT FILE *fmemopen(void *memory, size_t size, const char *mode)
{
	return keep(LIBC(fmemopen)(memory, size, mode), COOKIE, memory);
}

WEAK_EXPORT FILE *open_memstream(char **text, size_t *length)
{
	return keep(keep(LIBC(open_memstream)(text, length), COOKIE, text), LENGTH, length);
}

WEAK_EXPORT FILE *open_wmemstream(wchar_t **text, size_t *length)
{
	return keep(keep(LIBC(open_wmemstream)(text, length), COOKIE, text), LENGTH, length);
}

/* The holds go first: once the stream is closed, another may have its address. */
static int close_by(int (*close)(FILE *), FILE *stream)
{
	uintptr_t objects[PART_COUNT];

	for (enum part part = 0; part < PART_COUNT; part++)
		objects[part] = hold_remove((uintptr_t)stream + part);

	int result = close(stream);

	PGC_KEEP_ALIVE(objects);
	return result;
}

WEAK_EXPORT int fclose(FILE *stream)
{
	return close_by(LIBC(fclose), stream);
}

WEAK_EXPORT int pclose(FILE *stream)
{
	return close_by(LIBC(pclose), stream);
}
