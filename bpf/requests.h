/* SPDX-License-Identifier: MIT */
/* What the tracer has learnt of one process's requests, in bounded room. Zeroed, it is empty. */
#pragma once
#include "distribution.h"

enum { MAX_REQUEST_NAMES = 64 };
/* A request's length is the sum of its parts: its delays, and the rest. */
enum { PART_OTHER = DELAY_KINDS, PART_COUNT };

extern const struct part_name {
	const char *label, *key; /* for people, and in JSON */
} part_names[PART_COUNT];

/* The requests of one name. The last kind takes all that have no other. */
struct request_kind {
	char name[NAME_SIZE];
	struct tally tally;
	uint64_t slow_count, slow_parts[PART_COUNT];
};

struct requests {
	struct distribution lengths;
	uint64_t slow_count;
	struct request longest;
	size_t kind_count;
	struct request_kind kinds[MAX_REQUEST_NAMES];
};

uint64_t request_part(const struct request *request, size_t part);
void requests_add(struct requests *requests, const struct request *request, bool is_slow);
