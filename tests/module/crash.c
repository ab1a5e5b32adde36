// SPDX-License-Identifier: MIT
/* For check-library: leaves a text in the heap, and aborts. */
#include <pagegc.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

char *text;

int main(void)
{
	if (pgc_init(NULL) || !(text = pgc_new_bytes(32)))
		errx(2, "%s", pgc_error());
	snprintf(text, 32, "made at run time, %d", 42);
	abort();
}
