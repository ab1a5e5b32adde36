// SPDX-License-Identifier: MIT
#include "requests.h"

#include "text.h"

#include <string.h>

const struct part_name part_names[PART_COUNT] = {
	[DELAY_PAUSE] = { "pause", "pause_us" },
	[DELAY_STALL] = { "stall", "stall_us" },
	[DELAY_BARRIER] = { "barrier", "barrier_us" },
	[DELAY_CPU_WAIT] = { "cpu-wait", "cpu_wait_us" },
	[PART_OTHER] = { "other", "other_us" },
};

uint64_t request_part(const struct request *request, size_t part)
{
	uint64_t rest = length_of(&request->span);

	if (part != PART_OTHER)
		return request->delays[part];
	for (size_t i = 0; i < DELAY_KINDS; i++)
		rest -= MIN(rest, request->delays[i]);
	return rest;
}

static struct request_kind *kind_of(struct requests *requests, const char *name)
{
	struct request_kind *kind = requests->kinds;

	for (; kind < requests->kinds + requests->kind_count; kind++)
		if (!strcmp(kind->name, name))
			return kind;
	if (requests->kind_count == MAX_REQUEST_NAMES)
		return kind - 1;
	snprintf(kind->name, NAME_SIZE, "%s",
		 ++requests->kind_count == MAX_REQUEST_NAMES ? "Others" : name);
	return kind;
}

void requests_add(struct requests *requests, const struct request *request, bool is_slow)
{
	struct request_kind *kind = kind_of(requests, name_of(&request->span));
	uint64_t length = length_of(&request->span);

	if (length >= requests->lengths.tally.longest)
		requests->longest = *request;
	distribution_add(&requests->lengths, length);
	tally_add(&kind->tally, length);
	if (!is_slow)
		return;
	requests->slow_count++;
	kind->slow_count++;
	for (size_t part = 0; part < PART_COUNT; part++)
		kind->slow_parts[part] += request_part(request, part);
}
