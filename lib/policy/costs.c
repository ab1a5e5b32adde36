// SPDX-License-Identifier: MIT
#include "policy/costs.h"
#include "policy/forecast.h"
#include "policy/sizing.h"
#include "heap/cards.h"
#include "space/young/young.h"

static struct {
	struct forecast fixed_ns, ns_per_copied_byte, ns_per_card_byte;
	/* Scanned when no old region is collected: each time, and for each byte of eden besides. */
	struct forecast steady_card_bytes, card_bytes_per_eden_byte;
	struct forecast eden_survival, pointer_free_share;
	struct forecast ns_per_eden_byte; /* that the program and the pauses take together */
	struct forecast busy_cards_per_ns;
	double least_fixed_ns; /* lately: on a machine that is not busy */
	size_t last_eden_bytes;
	uint64_t last_ns;
} model = {
	.ns_per_copied_byte = { .mean = 1 },
	.ns_per_card_byte = { .mean = 0.1 },
	.ns_per_eden_byte = { .mean = 10 },
	.eden_survival = { .mean = 0.5 },
};

/* One pause that lost its CPU, or touched fresh memory, must not shrink all that follow. */
static void learn_time(struct forecast *forecast, double sample)
{
	forecast_add(forecast,
		     forecast->has_samples ? clamp_double(sample, 0, 2 * forecast->mean) : sample);
}

/* Little work says more about its overhead than about its rate, but still bounds that. */
static void learn_rate(struct forecast *ns_per_byte, double ns, size_t bytes)
{
	double telling_bytes = clamp_double(costs_pause_budget() / 64, 8 * KIB, 128 * KIB);

	if (bytes && ns > 0 &&
	    ((double)bytes >= telling_bytes || ns / (double)bytes < ns_per_byte->mean))
		learn_time(ns_per_byte, ns / (double)bytes);
}

void costs_learn(const struct evacuation *evacuation, uint64_t other_ns)
{
	const size_t *from = evacuation->copied_from;
	size_t copied = from[REGION_EDEN] + from[REGION_SURVIVOR] + from[REGION_OLD];
	size_t card_bytes = evacuation->cards_scanned << cards.shift;
	size_t steady_bytes = evacuation->repeated_cards << cards.shift;
	uint64_t now = os_now_ns();
	double elapsed = (double)evacuation->elapsed_ns;
	double on_cards =
		elapsed * (double)evacuation->card_work_ns / (double)(evacuation->work_ns + 1);

	learn_time(&model.fixed_ns, (double)other_ns);
	learn_rate(&model.ns_per_copied_byte, elapsed - on_cards, copied);
	learn_rate(&model.ns_per_card_byte, on_cards, card_bytes);
	model.least_fixed_ns = model.least_fixed_ns ? clamp_double(model.least_fixed_ns * 1.002, 0,
								   model.fixed_ns.mean) :
						      model.fixed_ns.mean;
	forecast_add(&model.busy_cards_per_ns,
		     (double)evacuation->busy_cards / (double)(now - model.last_ns));
	if (evacuation->promoted)
		forecast_add(&model.pointer_free_share, (double)evacuation->promoted_pointer_free /
								(double)evacuation->promoted);
	if (!evacuation->is_mixed)
		forecast_add(&model.steady_card_bytes, (double)steady_bytes);
	/* An eden that was collected early tells little about a full one. */
	if (evacuation->eden_bytes >= young.eden_size / 2) {
		forecast_add(&model.eden_survival,
			     (double)from[REGION_EDEN] / (double)evacuation->eden_bytes);
		if (!evacuation->is_mixed)
			forecast_add(&model.card_bytes_per_eden_byte,
				     (double)(card_bytes - steady_bytes) /
					     (double)evacuation->eden_bytes);
		if (model.last_ns)
			learn_time(&model.ns_per_eden_byte,
				   (double)(now - model.last_ns) / (double)evacuation->eden_bytes);
		model.last_eden_bytes = evacuation->eden_bytes;
	}
	model.last_ns = now;
}

double costs_of_copying(size_t bytes)
{
	return (double)bytes * forecast_high(&model.ns_per_copied_byte);
}

double costs_of_cards(size_t count)
{
	return (double)(count << cards.shift) * model.ns_per_card_byte.mean;
}

static double without_eden(void)
{
	return model.fixed_ns.mean + model.steady_card_bytes.mean * model.ns_per_card_byte.mean;
}

double costs_eden_survival(void)
{
	return model.eden_survival.mean;
}

double costs_pointer_free_share(void)
{
	return model.pointer_free_share.mean;
}

static double per_eden_byte(void)
{
	return costs_of_copying(1) * clamp_double(forecast_high(&model.eden_survival), 0.001, 1) +
	       model.card_bytes_per_eden_byte.mean * model.ns_per_card_byte.mean;
}

double costs_of_eden(void)
{
	return (double)young.eden_used * per_eden_byte();
}

double costs_of_young(void)
{
	return without_eden() + costs_of_copying(young.survivor_used) + costs_of_eden();
}

double costs_of_evacuation(void)
{
	return costs_of_young() - model.fixed_ns.mean;
}

size_t costs_eden_within(double ns)
{
	/* Where roots and busy cards alone take too long, more pauses would not be shorter ones. */
	double for_eden = ns - without_eden() - costs_of_copying(young.survivor_used);
	double unavoidable = without_eden() - model.fixed_ns.mean + model.least_fixed_ns;
	double least = clamp_double(unavoidable / 2, ns / 4, 4 * ns);
	double bytes = (for_eden > least ? for_eden : least) / per_eden_byte();

	/* Rates that were measured on a much smaller eden may not hold. */
	return clamp_double(bytes, 0, (double)max_size(4 * model.last_eden_bytes, 16 * MIB));
}

double costs_fault_share(void)
{
	return model.busy_cards_per_ns.mean * barrier_fault_cost(heap.barrier) * PAGE_SCAN_NS;
}

size_t costs_eden_to_amortize(double share)
{
	return model.least_fixed_ns / share / (model.ns_per_eden_byte.mean + 0.01);
}

double costs_least_fixed(void)
{
	return model.least_fixed_ns;
}

double costs_pause_budget(void)
{
	return sizing.pause_budget;
}
