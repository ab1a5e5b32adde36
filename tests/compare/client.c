// SPDX-License-Identifier: MIT
/* A program for libgc that collects. */
#include <gc/gc.h>
#include <stdio.h>

int main(void)
{
	GC_INIT();

	char **volatile holder = GC_MALLOC(sizeof(char *));

	*holder = GC_STRDUP("kept");
	GC_gcollect();
	return puts(*holder) < 0;
}
