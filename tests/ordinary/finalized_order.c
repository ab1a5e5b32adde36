// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: drop-in
/* GC_finalized_malloc: a finalizer finds the object that it points to not yet finalized. */
#define LIBGC 1
#include "ordinary.h"

#include <gc/gc_disclaim.h>

enum { PAIRS = 1000 };

struct stream {
	struct stream *under;
	bool is_closed;
};

static int closed, too_late;

static void close_stream(void *object, void *unused)
{
	struct stream *stream = object;

	(void)unused;
	too_late += stream->under && stream->under->is_closed;
	stream->is_closed = true;
	closed++;
}

int main(void)
{
	static const struct GC_finalizer_closure closer = { close_stream, NULL };

	start();
	GC_init_finalized_malloc();
	for (int i = 0; i < PAIRS; i++) {
		struct stream *file = GC_finalized_malloc(sizeof(*file), &closer);
		struct stream *buffer = GC_finalized_malloc(sizeof(*buffer), &closer);

		buffer->under = file;
	}
	for (int i = 0; i < 8; i++)
		collect();
	printf("%d closed\n", closed);
	return report(too_late + (closed < 2 * PAIRS - 20));
}
