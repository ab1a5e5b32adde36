// SPDX-License-Identifier: MIT
/* A small Lisp on pagegc. README.md walks through it. Usage: lisp FILE... */
#include "engine.h"

int main(int argc, char **argv)
{
	if (argc < 2) {
		fputs("Usage: lisp FILE...\n", stderr);
		return 2;
	}
	if (pgc_init(NULL) != 0)
		throw("%s", pgc_error());
	engine_enter(engine_new());
	values_start();
	tables_start();
	engines_start();
	ports_start();
	threads_start();
	modules_start();

	for (int i = 1; i < argc; i++)
		module_load(argv[i]);
	if (fflush(stdout) != 0 || ferror(stdout))
		throw("cannot write the output");
	return 0;
}
