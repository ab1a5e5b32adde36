// SPDX-License-Identifier: MIT
/*
 * stdio reaches the kernel by inner names, which cannot be interposed. But every stream on a
 * descriptor finds its read, write and close in a table, among the C library's relocated constants.
 */
#include "os/libc.h"
#include "thread/waits.h"

#include <dlfcn.h>
#include <sys/mman.h>

static wait_function *file_read, *file_write, *file_close;

static long read_parked(long stream, long buffer, long size)
{
	return wait_parked(&(struct wait){ file_read,
					   { stream, buffer, size },
					   { TRANSFER_BYTES, true, buffer, size },
					   { RESUME_AGAIN, 0 } });
}

static long write_parked(long stream, long buffer, long size)
{
	return wait_parked(&(struct wait){ file_write, .arguments = { stream, buffer, size } });
}

static long close_parked(long stream)
{
	return wait_parked(&(struct wait){ file_close, .arguments = { stream } });
}

/* Other threads may be calling through the word. */
reads_any_memory static void redirect(wait_function **from, const char *name, void *to)
{
	struct range constants = os_libc_constants();

	*from = dlsym(RTLD_DEFAULT, name);
	if (!os_is_in_libc((uintptr_t)*from))
		return;
	for (void **word = (void **)constants.start; word < (void **)constants.end; word++)
		if (*word == *from)
			store_release(*word, to);
}

void streams_park_in_waits(void)
{
	struct range constants = os_libc_constants();

	if (!READ_ONCE(waits_are_enabled) || file_read ||
	    mprotect((void *)constants.start, range_size(constants), PROT_READ | PROT_WRITE) != 0)
		return;
	redirect(&file_read, "_IO_file_read", read_parked);
	redirect(&file_write, "_IO_file_write", write_parked);
	redirect(&file_close, "_IO_file_close", close_parked);
	mprotect((void *)constants.start, range_size(constants), PROT_READ);
}
