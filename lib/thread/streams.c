// SPDX-License-Identifier: MIT
/*
 * stdio reaches the kernel by inner names, which cannot be interposed. But every stream on a
 * descriptor finds its read, write and close in a table, among the C library's relocated constants.
 */
#include "os/libc.h"
#include "os/loader.h"
#include "thread/waits.h"

#include <dlfcn.h>

static wait_function *file_read, *file_write, *file_close;

static long read_parked(long stream, long buffer, long size)
{
	return wait_parked(&(struct wait){
		file_read, { stream, buffer, size }, { TRANSFER_BYTES, true, buffer, size } });
}

static long write_parked(long stream, long buffer, long size)
{
	return wait_parked(&(struct wait){ file_write, .arguments = { stream, buffer, size } });
}

static long close_parked(long stream)
{
	return wait_parked(&(struct wait){ file_close, .arguments = { stream } });
}

reads_any_memory static void redirect(wait_function **from, const char *name, void *to)
{
	struct range constants = os_libc_constants();

	*from = dlsym(RTLD_DEFAULT, name);
	if (!os_is_in_libc((uintptr_t)*from))
		return;
	for (void **word = (void **)constants.start; word < (void **)constants.end; word++)
		if (*word == *from)
			loader_patch(constants, word, to);
}

void streams_park_in_waits(void)
{
	if (!READ_ONCE(waits_are_enabled) || file_read)
		return;
	redirect(&file_read, "_IO_file_read", read_parked);
	redirect(&file_write, "_IO_file_write", write_parked);
	redirect(&file_close, "_IO_file_close", close_parked);
}
