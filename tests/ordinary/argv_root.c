// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving drop-in after-libc
/* The only pointers are in argv and environ: on the main stack, then in malloc memory. */
#include "texts.h"

enum { VARIABLES = 300 };

static NOINLINE void fill_initial_vectors(char **argv)
{
	argv[1] = new_lone_text("argument");
	putenv(new_lone_text("PATH=initial"));
}

static NOINLINE void grow_environment(void)
{
	char text[TEXT_SIZE];

	for (int i = 0; i < VARIABLES; i++) {
		snprintf(text, sizeof(text), "TEXT_%d=added", i);
		putenv(new_text(text));
	}
}

int main(int argc, char **argv)
{
	char name[TEXT_SIZE];

	if (argc < 2 || !getenv("PATH"))
		skip("needs an argument and a PATH");
	start();
	fill_initial_vectors(argv);
	overwrite_garbage();

	long wrong = check_text("environ", getenv("PATH"), "initial");

	grow_environment();
	overwrite_garbage();
	for (int i = 0; i < VARIABLES; i++) {
		snprintf(name, sizeof(name), "TEXT_%d", i);
		wrong += check_text(name, getenv(name), "added");
	}
	return report(wrong + check_text("argv", argv[1], "argument"));
}
