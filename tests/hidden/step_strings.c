// SPDX-License-Identifier: MIT
/* step_strings LABEL: steps through the string functions that glibc has picked for this process. */
#include <pagegc.h>

#include "base/base.h"
#include "hidden/stepper.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

/*
 * A letter for each argument. Objects: s and t are equal strings of n characters, d has room for
 * one, e is s with room for another, p is its last 3 characters, q is a character that is in no
 * other, and o and O lie a little way into and at the start of one object. Numbers: n, the
 * terminator 0, and c, the last character.
 */
static const struct function {
	const char *name, *arguments;
	bool is_slow; /* it may take several steps for a character */
} functions[] = {
	{ "memcpy", "dsn", false },    { "mempcpy", "dsn", false },
	{ "memmove", "dsn", false },   { "memmove", "oOn", false },
	{ "memmove", "Oon", false },   { "memset", "dcn", false },
	{ "memcmp", "stn", false },    { "__memcmpeq", "stn", false },
	{ "memchr", "scn", false },    { "memrchr", "s0n", false },
	{ "rawmemchr", "sc", false },  { "memccpy", "dscn", false },
	{ "memmem", "snp3", true },    { "strlen", "s", false },
	{ "strnlen", "sn", false },    { "strchr", "sc", false },
	{ "strchrnul", "sc", false },  { "strrchr", "sc", false },
	{ "strcmp", "st", false },     { "strncmp", "stn", false },
	{ "strcasecmp", "st", false }, { "strncasecmp", "stn", false },
	{ "strcpy", "ds", false },     { "stpcpy", "ds", false },
	{ "strncpy", "dsn", false },   { "strncpy", "dpn", false },
	{ "stpncpy", "dsn", false },   { "strcat", "et", false },
	{ "strncat", "etn", false },   { "strstr", "sp", true },
	{ "strcasestr", "sp", true },  { "strspn", "sp", true },
	{ "strcspn", "sq", true },     { "strpbrk", "sq", true },
	{ "strcoll", "st", false },    { "strverscmp", "st", true },
	{ "wcslen", "s", false },      { "wcsnlen", "sn", false },
	{ "wcschr", "sc", false },     { "wcsrchr", "sc", false },
	{ "wcscmp", "st", false },     { "wcsncmp", "stn", false },
	{ "wcscpy", "ds", true },      { "wmemchr", "scn", false },
	{ "wmemcmp", "stn", false },   { "wmemset", "dcn", false },
};

/* Lengths in bytes for each size class, and places in a page: aligned, not, and near its end. */
static const struct shape {
	size_t size, first_offset, second_offset;
} shapes[] = {
	{ 4, 16, 16 },	    { 12, 4084, 4088 }, { 28, 20, 4080 },    { 60, 4064, 36 },
	{ 124, 16, 48 },    { 252, 44, 4000 },	{ 500, 3900, 28 },   { 1100, 64, 64 },
	{ 1300, 3500, 12 }, { 1500, 60, 3204 }, { 4500, 124, 3016 },
};

/* Past the thresholds for rep movsb and for stores that bypass the cache. */
static const struct shape huge = { 40000, 12, 2052 };

enum { OVERLAP = 72, SLOW_LIMIT = 300 };

static void put(char *text, size_t index, size_t width, wchar_t character)
{
	memcpy(text + index * width, &character, width);
}

static uintptr_t make_string(int number, size_t offset, size_t length, size_t width, size_t room)
{
	char *text = stepper_object(number, offset, (length + 1) * width + room);

	for (size_t i = 0; i < length; i++)
		put(text, i, width, i + 1 < length ? 'a' : 'z');
	put(text, length, width, 0);
	return (uintptr_t)text;
}

static uintptr_t make_argument(char letter, int number, struct shape shape, size_t width)
{
	/* Narrow strings get odd addresses too. */
	size_t offset = number ? shape.second_offset + (width == 1 ? shape.size % 3 : 0) :
				 shape.first_offset;
	size_t length = shape.size / width;

	switch (letter) {
	case 'n':
		return length;
	case 'c':
		return 'z';
	case '0':
	case '3':
		return letter - '0';
	case 'e':
		return make_string(number, offset, length, width, shape.size);
	case 'p':
		return make_string(number, offset, 3, width, 0);
	case 'q':
		return (uintptr_t)memcpy(stepper_object(number, offset, 3), "#!", 3);
	case 'o':
	case 'O':
		return make_string(0, shape.first_offset, length, width, OVERLAP) +
		       (letter == 'o' ? OVERLAP : 0);
	default:
		return make_string(number, offset, length, width, 0);
	}
}

static bool run(const struct function *function, struct shape shape, struct tally *tally)
{
	size_t width = function->name[0] == 'w' ? sizeof(wchar_t) : 1;
	void *code = dlsym(RTLD_DEFAULT, function->name);
	uintptr_t arguments[STEPPER_ARGUMENTS] = { 0 };

	if (!code)
		fatal("%s", dlerror());
	for (int i = 0; function->arguments[i]; i++)
		arguments[i] = make_argument(function->arguments[i], i, shape, width);
	if (stepper_run(code, arguments, tally))
		return true;
	fprintf(stderr, "MISSED in %s(%s), at %p, on %zu bytes\n", function->name,
		function->arguments, code, shape.size);
	return false;
}

int main(int count, char **words)
{
	struct tally tally = { 0 };
	bool passed = true;

	if (count != 2)
		fatal("usage: step_strings LABEL");
	stepper_init();
	for (size_t f = 0; f < ARRAY_SIZE(functions); f++) {
		for (size_t s = 0; s < ARRAY_SIZE(shapes); s++)
			if (!functions[f].is_slow || shapes[s].size < SLOW_LIMIT)
				passed &= run(&functions[f], shapes[s], &tally);
		if (strcmp(functions[f].name, "memmove") == 0)
			passed &= run(&functions[f], huge, &tally);
	}
	tally_print(words[1], &tally);
	tally_require_misses(&tally);
	return !passed || tally.refusals;
}
