// SPDX-License-Identifier: MIT
/* A program that is built against libgc, and marks its requests. */
#include <gc.h>
#include <pagegc/request.h>

int main(void)
{
	GC_INIT();
	pgc_request_begin("idle");
	pgc_request_end();
	pgc_request_begin("collect");
	GC_gcollect();
	pgc_request_end();
	return 0;
}
