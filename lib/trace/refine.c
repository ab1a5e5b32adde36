// SPDX-License-Identifier: MIT
#include "trace/refine.h"
#include "os/os.h"
#include "trace/card_scan.h"

/* Requests that have queued up behind a pause, or a step, get through before the next. */
#define REST_NS (50 * NS_PER_US)

static bool is_pending;
static uint64_t spent_ns, next_step_ns;
static size_t rearmed; /* an offset in the heap */

void refine_begin(void)
{
	is_pending = range_size(barrier_next_deferred(heap.barrier, heap.base));
	rearmed = 0;
	next_step_ns = os_now_ns() + REST_NS;
}

void refine_step(void)
{
	if (!is_pending || os_now_ns() < next_step_ns)
		return;

	uint64_t began = os_now_ns();
	struct range part = cards_rearm_next(heap.base + rearmed);
	size_t scanned = 0;

	if (range_size(part))
		rearmed = part.end - heap.base;
	else
		is_pending = !card_scan_refine(&scanned);

	uint64_t now = os_now_ns();

	spent_ns += now - began;
	next_step_ns = now + REST_NS;
}

bool refine_end(uint64_t *ns)
{
	bool was_pending = is_pending;

	*ns = spent_ns;
	spent_ns = 0;
	is_pending = false;
	return was_pending;
}
