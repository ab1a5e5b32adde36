// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving drop-in after-libc
/* libc has the only pointers: to streams' buffers and cookies, and exit handlers' arguments. */
#include "texts.h"

#include <unistd.h>

enum { HANDLERS = 100 };

static long wrong;

static ssize_t read_cookie(void *cookie, char *buffer, size_t size)
{
	return snprintf(buffer, size, "%s\n", (char *)cookie);
}

static NOINLINE void open_streams(FILE *streams[3])
{
	streams[0] = fmemopen(new_lone_text("memory\n"), TEXT_SIZE, "r");
	streams[1] = fopencookie(new_lone_text("cookie"), "r",
				 (cookie_io_functions_t){ .read = read_cookie });
	streams[2] = tmpfile();
	setvbuf(streams[2], new_lone_text(""), _IOFBF, TEXT_SIZE);
	fputc('\n', streams[2]);
	fputs("buffer\n", streams[2]);
}

static void check_stream(FILE *stream, const char *expected)
{
	char text[TEXT_SIZE] = "";

	wrong += fscanf(stream, "%31s", text) != 1 || check_text("stream", text, expected);
	fclose(stream);
}

static void check_argument(int status, void *text)
{
	(void)status;
	wrong += check_text("on_exit", text, "argument");
}

static void finish(void)
{
	int status = report(wrong);

	fflush(stdout);
	_exit(status);
}

int main(void)
{
	FILE *streams[3];

	start();
	atexit(finish);
	for (int i = 0; i < HANDLERS; i++)
		on_exit(check_argument, new_text("argument"));
	open_streams(streams);
	overwrite_garbage();
	rewind(streams[2]);
	check_stream(streams[0], "memory");
	check_stream(streams[1], "cookie");
	check_stream(streams[2], "buffer");
	return 2;
}
