// SPDX-License-Identifier: MIT
/*
 * stdio reaches the kernel by inner names, which cannot be interposed. But every stream on a
 * descriptor finds its read, write and close in a table, among the C library's relocated constants.
 */
#include "roots/streams.h"

#include "os/libc.h"
#include "os/os.h"
#include "thread/waits.h"

#include <dlfcn.h>
#include <sys/mman.h>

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

/* Other threads may be calling through the word. */
reads_any_memory static void redirect(struct range constants, void *from, void *to)
{
	if (!os_is_in_libc((uintptr_t)from))
		return;
	for (void **word = (void **)constants.start; word < (void **)constants.end; word++)
		if (*word == from)
			store_release(*word, to);
}

void streams_park_in_waits(void)
{
	struct range constants = os_libc_constants();

	if (!waits_are_enabled() || file_read)
		return;
	file_read = dlsym(RTLD_DEFAULT, "_IO_file_read");
	file_write = dlsym(RTLD_DEFAULT, "_IO_file_write");
	file_close = dlsym(RTLD_DEFAULT, "_IO_file_close");
	if (mprotect((void *)constants.start, range_size(constants), PROT_READ | PROT_WRITE) != 0)
		return;
	redirect(constants, file_read, read_parked);
	redirect(constants, file_write, write_parked);
	redirect(constants, file_close, close_parked);
	mprotect((void *)constants.start, range_size(constants), PROT_READ);
}
