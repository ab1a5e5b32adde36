// SPDX-License-Identifier: MIT
/* A library with a static and a thread-local pointer. Built with several sizes and TLS models. */
#ifndef LOCALS
#define LOCALS 4
#endif

static void *shared;
static __thread void *locals[LOCALS];

void **static_slot(void)
{
	return &shared;
}

void **local_slot(void)
{
	return &locals[LOCALS - 1];
}
