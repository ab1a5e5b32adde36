/* SPDX-License-Identifier: MIT */
/*
 * What the library tells the gdb script in inspect/gdb/, which has no debug information to go by:
 * facts in two sections and probes in a note, all of which survive `strip`. None of it is an ABI,
 * since the script is installed with the library.
 */
#pragma once
#include "event/probes.h"

/* The name lies inline, so the section is read-only: no root scan takes a mask for a reference. */
struct published_number {
	char name[48];
	uint64_t value, size;
};

struct published_variable {
	const char *name;
	const void *address;
	uint64_t size;
};

#define PUBLISHED_NAME(number) published_##number
#define PUBLISH_IN(place, type, number, ...)            \
	static const struct type PUBLISHED_NAME(number) \
		__attribute__((section(place), used, retain, aligned(8))) = { __VA_ARGS__ }
#define PUBLISH_NUMBER(...) PUBLISH_IN("pagegc_numbers", published_number, __COUNTER__, __VA_ARGS__)

#define PUBLISH_CONSTANT(name) PUBLISH_NUMBER(#name, name, 0)
#define PUBLISH_STRUCT(tag) PUBLISH_NUMBER(#tag, 0, sizeof(struct tag))
/* The script reads it as one unsigned number. */
#define PUBLISH_FIELD(tag, field)                                    \
	PUBLISH_NUMBER(#tag "." #field, offsetof(struct tag, field), \
		       sizeof(__typeof__(((struct tag *)0)->field)))
#define PUBLISH_VARIABLE(name, variable)                                                   \
	PUBLISH_IN("pagegc_variables", published_variable, __COUNTER__, name, &(variable), \
		   sizeof(__typeof__(variable)))

/* A no-op instruction, on which the script has a breakpoint. */
#define TELL_DEBUGGER(news) STAP_PROBE(pagegc_debugger, news)
