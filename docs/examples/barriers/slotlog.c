// SPDX-License-Identifier: MIT
/* A barrier plug-in whose PGC_STORE logs the slot. If the log overflows, it reports every card. */
#include <pagegc/backend.h>

#include "slotlog.h"

#include <errno.h>

enum { CARD_SHIFT = 8, CARD_SIZE = 1 << CARD_SHIFT };

struct state {
	bool *dirty; /* for each card */
	bool all_dirty;
};

struct slot_log slot_log;
static bool is_open;

/* For PGC_COPY and the library's own stores. One slot of each card is enough. */
static void log_stored(const void *start, size_t size)
{
	for (uintptr_t at = (uintptr_t)start; at < (uintptr_t)start + size;
	     at = (at | (CARD_SIZE - 1)) + 1)
		pgc_after_store((void *)at);
}

static int log_drain(pgc_barrier *barrier)
{
	struct state *state = barrier->state;

	for (uintptr_t *entry = slot_log.entries; entry < slot_log.entries + SLOT_LOG_SIZE;
	     entry++) {
		if (!__atomic_load_n(entry, __ATOMIC_RELAXED))
			continue;

		uintptr_t slot = ~__atomic_exchange_n(entry, 0, __ATOMIC_SEQ_CST);

		if (slot >= barrier->range.start && slot < barrier->range.end)
			state->dirty[(slot - barrier->base) / CARD_SIZE] = true;
	}
	state->all_dirty = __atomic_exchange_n(&slot_log.has_overflowed, false, __ATOMIC_SEQ_CST);
	return 0;
}

static int log_harvest(pgc_barrier *barrier, pgc_range range, uint64_t *cards, bool rearm)
{
	struct state *state = barrier->state;

	(void)rearm;
	for (uintptr_t card = range.start; card < range.end; card += CARD_SIZE) {
		bool *dirty = &state->dirty[(card - barrier->base) / CARD_SIZE];

		if (*dirty || state->all_dirty) {
			barrier->core->mark(barrier, cards, (pgc_range){ card, card + CARD_SIZE });
			*dirty = false;
		}
	}
	return 0;
}

static int log_open(pgc_barrier *barrier)
{
	struct state *state = barrier->state;

	barrier->card_shift = CARD_SHIFT;
	state->dirty = barrier->core->table(barrier, 8, CARD_SIZE);
	if (!state->dirty)
		return barrier->core->fail(ENOMEM, "no memory for the cards");
	if (__atomic_exchange_n(&is_open, true, __ATOMIC_ACQUIRE))
		return barrier->core->fail(EBUSY, "its one log serves one range at a time");
	return 0;
}

static void log_close(pgc_barrier *barrier)
{
	(void)barrier;
	__atomic_store_n(&is_open, false, __ATOMIC_RELEASE);
}

const struct pgc_backend pgc_plugin = {
	.version = PGC_BACKEND_VERSION,
	.name = "slotlog",
	.capabilities = PGC_BARRIER_SELECTIVE | PGC_BARRIER_CONCURRENT,
	.state_size = sizeof(struct state),
	.open = log_open,
	.close = log_close,
	.harvest_begin = log_drain,
	.harvest = log_harvest,
	.stored = log_stored,
};
