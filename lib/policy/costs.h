/* SPDX-License-Identifier: MIT */
/* Predicts the length of a young collection from those that went before, in nanoseconds. */
#pragma once
#include "base/base.h"
#include "policy/forecast.h"

enum { SAMPLED_AGES = 16 };

/* What a young collection found. Sizes are in bytes. */
struct young_sample {
	bool is_mixed; /* it collected old regions too */
	bool is_in_place; /* it traced nothing, and only says what became old */
	bool was_undone; /* that came after copying had taken too long */
	bool survivors_overflowed;
	bool eden_has_cards; /* then most of those that repeat are its own */
	size_t eden, survivors; /* before it */
	size_t from_eden, from_survivors, from_old; /* what it copied */
	size_t promoted, promoted_pointer_free; /* with what came from old regions */
	size_t kept_weakly; /* roughly, of promoted cells: that only reference processing reached */
	const size_t *bytes_by_age; /* now in the survivor space */
	size_t card_bytes, repeated_card_bytes, busy_cards;
	uint64_t pause_ns, tracing_ns; /* so far, and the part of that which workers shared */
	uint64_t work_ns; /* of tracing, for all workers together */
	/* If it could go on beside the program: all its pauses and stalls, and faults meanwhile. */
	uint64_t began_ns, burden_ns, faults;
	uint64_t rearming_ns; /* that the pause is expected to take after that */
	double card_share; /* of the tracing */
};

struct costs {
	struct forecast fixed_ns, ns_per_copied_byte, ns_per_card_byte;
	/* Scanned when no old region is collected: each time, and for each byte of eden besides. */
	struct forecast steady_card_bytes, card_bytes_per_eden_byte;
	struct forecast eden_survival, pointer_free_share; /* the second is of promoted bytes */
	struct forecast ns_per_eden_byte; /* that the program and the pauses take together */
	struct forecast busy_cards_per_ns;
	struct forecast refining_ns; /* that the program spends on a pause's work after it */
	struct forecast ns_per_relocated_page; /* in the pause, or after it if that is worse */
	double least_fixed_ns; /* what a pause takes besides tracing, on an idle machine */
	double telling_bytes; /* less work says more about its overhead than about its rate */
	size_t samples, last_eden_bytes;
	uint64_t last_ns;
};

struct pause_cost {
	double total;
	double eden; /* the part that is due to what eden holds */
	double shared; /* the part that workers can share */
};

struct costs costs_guess(double pause_budget);
void costs_learn(struct costs *costs, const struct young_sample *sample, bool is_representative,
		 uint64_t now_ns);

struct pause_cost costs_of_young(const struct costs *costs, size_t eden, size_t survivors);
double costs_of_copying(const struct costs *costs, size_t bytes);
double costs_of_cards(const struct costs *costs, size_t bytes);
/* What a byte of eden adds to a pause on average. The others leave a margin. */
double costs_of_usual_eden_byte(const struct costs *costs);
/* The largest eden whose collection is expected to take this long. */
size_t costs_eden_within(const struct costs *costs, size_t survivors, double ns);
