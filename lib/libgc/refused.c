// SPDX-License-Identifier: MIT
/* Every call whose meaning this library does not keep. Each ends the program, and says so. */
#include "libgc/internal.h"

void refuse(const char *call, const char *feature)
{
	abort_client("%s: this libgc.so.1 is pagegc's, which has no %s", call, feature);
}

EXPORT void GC_set_find_leak(int value)
{
	if (value)
		refuse(__func__, "leak detection");
}
