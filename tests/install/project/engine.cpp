// SPDX-License-Identifier: MIT
/* A library that uses pagegc. */
#include <pagegc.h>

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* Says whether the threads of the program would be attached. */
int engine_run()
{
	Dl_info place;

	if (pgc_init(nullptr) != 0 || !dladdr(dlsym(RTLD_DEFAULT, "pthread_create"), &place))
		return 1;
	puts(strstr(place.dli_fname, "libpagegc") ? "interposed" : place.dli_fname);
	return 0;
}
