// SPDX-License-Identifier: MIT
/* cords LIBRARY: edits a text as a cord of libcord and as an array, and compares the two. */
#include "libgc/check.h"

#include <gc/cord.h>
#include <gc/ec.h>
#include <gc/gc.h>

#include <dirent.h>

enum { MOST_LENGTH = 200000, EDITS = 20000, PIECE = 300, FILES = 200 };

static char text[MOST_LENGTH + PIECE + 1];
static size_t length;
static unsigned int seed = 1;

static size_t below(size_t limit)
{
	return rand_r(&seed) % limit;
}

static char letter_at(size_t index, void *first)
{
	return (char)(*(char *)first + index % 7);
}

/* Each form of leaf. Only the cord keeps what it is made from. */
static CORD new_piece(size_t size)
{
	char *first = GC_MALLOC_ATOMIC(1);
	CORD_ec built;

	*first = (char)('a' + below(19));
	switch (below(3)) {
	case 0:
		return CORD_from_fn(letter_at, first, size);
	case 1:
		return CORD_chars(*first, size);
	default:
		CORD_ec_init(built);
		for (size_t i = 0; i < size; i++)
			CORD_ec_append(built, letter_at(i, first));
		return CORD_ec_to_cord(built);
	}
}

static CORD replace_somewhere(CORD cord)
{
	size_t at = below(length + 1), added = 1 + below(PIECE);
	size_t removed = length < MOST_LENGTH ? below(PIECE / 2) : PIECE;
	CORD piece = new_piece(added);

	if (removed > length - at)
		return cord;

	size_t rest = length - at - removed;

	memmove(text + at + added, text + at + removed, rest + 1);
	memcpy(text + at, CORD_to_const_char_star(piece), added);
	length += added - removed;
	return CORD_catn(3, CORD_substr(cord, 0, at), piece, CORD_substr(cord, at + removed, rest));
}

static void check_text(CORD cord)
{
	CHECK(CORD_len(cord) == length && !strcmp(CORD_to_const_char_star(cord), text));
}

static size_t open_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	size_t count = 0;

	CHECK(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

/* A lazy cord fills its cache under the collector's lock, and a finalizer closes its file. */
static void check_files(CORD cord)
{
	FILE *file = tmpfile();
	size_t before = open_descriptors();
	char path[64];

	CHECK(file && CORD_fprintf(file, "%r", cord) == (int)length && fflush(file) == 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
	for (int i = 0; i < FILES; i++) {
		CORD lazy = CORD_from_file_lazy(fopen(path, "r"));
		size_t at = below(length);

		CHECK(CORD_fetch(lazy, at) == text[at]);
		if (i % 50 == 0)
			check_text(lazy);
	}
	scrub_stack();
	GC_gcollect();
	CHECK(open_descriptors() < before + FILES / 4);
}

int main(int argc, char **argv)
{
	CORD cord = CORD_EMPTY;

	CHECK(argc == 2 && !strcmp(loaded_library(), argv[1]));
	GC_INIT();
	for (int i = 1; i <= EDITS; i++) {
		cord = replace_somewhere(cord);
		if (i % 1000 == 0)
			check_text(cord);
	}
	CHECK(GC_get_gc_no() > 2);
	check_files(cord = CORD_balance(cord));
	check_text(cord);
	printf("libcord runs on %s's libgc\n", argv[1]);
	return 0;
}
