/* SPDX-License-Identifier: MIT */
/*
 * Marks the start and end of a request, so that pagegc-trace can tell what delayed it. This header
 * needs no library, only <sys/sdt.h>, so a program that was written for libgc can use it too.
 */
#ifndef PAGEGC_REQUEST_H
#define PAGEGC_REQUEST_H
#include <stdint.h>
#include <sys/sdt.h>

/*
 * Starts a request on the calling thread. `name` may be NULL; the tracer copies its first 47 bytes
 * at once, and sums up requests of the same name. Requests may nest, 8 deep.
 */
static __inline__ void pgc_request_begin(const char *name)
{
	const volatile char *letter = name;

	/* A tracer cannot fault a page in, so touch the one or two that it will read. */
	while (letter && *letter && ((uintptr_t)letter & 4095) > 4096 - 48)
		letter++;
	/* In a register, which every tracer understands; and with its text stored by now. */
	__asm__ __volatile__("" : "+r"(name) : : "memory");
	STAP_PROBE1(pagegc, request_begin, name);
	__asm__ __volatile__("" : : : "memory");
}

/* Ends the calling thread's innermost request. */
static __inline__ void pgc_request_end(void)
{
	__asm__ __volatile__("" : : : "memory");
	STAP_PROBE(pagegc, request_end);
}

#endif
