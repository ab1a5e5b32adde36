// SPDX-License-Identifier: MIT
#include "policy/costs.h"

struct costs costs_guess(double pause_budget)
{
	return (struct costs){
		.ns_per_copied_byte.mean = 1,
		.ns_per_card_byte.mean = 0.1,
		.ns_per_eden_byte.mean = 10,
		.ns_per_relocated_page.mean = 5000,
		.eden_survival.mean = 0.5,
		.telling_bytes = clamp_double(pause_budget / 64, 8 * KIB, 128 * KIB),
	};
}

/* One pause that lost its CPU, or touched fresh memory, must not shrink all that follow. */
static void learn_time(struct forecast *forecast, double sample)
{
	forecast_add(forecast,
		     forecast->has_samples ? clamp_double(sample, 0, 2 * forecast->mean) : sample);
}

/* Even little work bounds the rate. */
static void learn_rate(struct forecast *ns_per_byte, double ns, double bytes, double telling_bytes)
{
	if (bytes && ns > 0 && (bytes >= telling_bytes || ns / bytes < ns_per_byte->mean))
		learn_time(ns_per_byte, ns / bytes);
}

void costs_learn(struct costs *costs, const struct young_sample *sample, bool is_representative,
		 uint64_t now_ns)
{
	double copied = sample->from_eden + sample->from_survivors + sample->from_old;
	double tracing = sample->tracing_ns, on_cards = tracing * sample->card_share;
	double period = now_ns - costs->last_ns, eden = sample->eden;
	size_t steady_bytes = sample->eden_has_cards ? 0 : sample->repeated_card_bytes;
	double fixed = sample->pause_ns - sample->tracing_ns + sample->rearming_ns;

	learn_time(&costs->fixed_ns, fixed);
	learn_rate(&costs->ns_per_copied_byte, tracing - on_cards, copied, costs->telling_bytes);
	learn_rate(&costs->ns_per_card_byte, on_cards, sample->card_bytes, costs->telling_bytes);
	costs->least_fixed_ns *= 1.002;
	if (!costs->least_fixed_ns || costs->least_fixed_ns > costs->fixed_ns.mean)
		costs->least_fixed_ns = costs->fixed_ns.mean;
	/* The mean is slow to forget a first scan of roots that later pauses reuse. */
	if (costs->least_fixed_ns > 2 * fixed)
		costs->least_fixed_ns = 2 * fixed;
	forecast_add(&costs->busy_cards_per_ns, (double)sample->busy_cards / period);
	if (sample->promoted)
		forecast_add(&costs->pointer_free_share,
			     (double)sample->promoted_pointer_free / (double)sample->promoted);
	if (!sample->is_mixed)
		forecast_add(&costs->steady_card_bytes, steady_bytes);
	if (is_representative) {
		forecast_add(&costs->eden_survival, (double)sample->from_eden / eden);
		if (!sample->is_mixed)
			forecast_add(&costs->card_bytes_per_eden_byte,
				     (double)(sample->card_bytes - steady_bytes) / eden);
		if (costs->last_ns)
			learn_time(&costs->ns_per_eden_byte, period / eden);
		costs->last_eden_bytes = sample->eden;
	}
	costs->samples++;
	costs->last_ns = now_ns;
}

double costs_of_copying(const struct costs *costs, size_t bytes)
{
	return (double)bytes * forecast_high(&costs->ns_per_copied_byte);
}

double costs_of_cards(const struct costs *costs, size_t bytes)
{
	return (double)bytes * costs->ns_per_card_byte.mean;
}

static double of_steady_cards(const struct costs *costs)
{
	return costs->steady_card_bytes.mean * costs_of_cards(costs, 1);
}

static double per_eden_byte(const struct costs *costs)
{
	double survival = clamp_double(forecast_high(&costs->eden_survival), 0.001, 1);

	return survival * costs_of_copying(costs, 1) +
	       costs->card_bytes_per_eden_byte.mean * costs_of_cards(costs, 1);
}

double costs_of_usual_eden_byte(const struct costs *costs)
{
	return costs->eden_survival.mean * costs->ns_per_copied_byte.mean +
	       costs->card_bytes_per_eden_byte.mean * costs_of_cards(costs, 1);
}

struct pause_cost costs_of_young(const struct costs *costs, size_t eden, size_t survivors)
{
	double of_eden = (double)eden * per_eden_byte(costs);
	double shared = of_steady_cards(costs) + costs_of_copying(costs, survivors) + of_eden;

	return (struct pause_cost){ costs->fixed_ns.mean + shared, of_eden, shared };
}

size_t costs_eden_within(const struct costs *costs, size_t survivors, double ns)
{
	double for_eden = ns - costs_of_young(costs, 0, survivors).total;
	/* Where roots and busy cards alone take too long, more pauses would not be shorter ones. */
	double unavoidable = of_steady_cards(costs) + costs->least_fixed_ns;
	double least = clamp_double(unavoidable / 2, ns / 4, 4 * ns);
	double bytes = (for_eden > least ? for_eden : least) / per_eden_byte(costs);

	/* Rates that were measured on a much smaller eden may not hold. */
	return clamp_double(bytes, 0, (double)max_size(4 * costs->last_eden_bytes, 16 * MIB));
}
