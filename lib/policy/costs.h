/* SPDX-License-Identifier: MIT */
/* Predicts the length of an evacuation from those that went before. Times are in nanoseconds. */
#pragma once
#include "trace/evacuate.h"

/* `other_ns` is what the pause had taken besides evacuation->elapsed_ns. */
void costs_learn(const struct evacuation *evacuation, uint64_t other_ns);

/* Of a young collection now, and the part of that which is due to what eden holds. */
double costs_of_young(void);
double costs_of_eden(void);
/* The part that workers can share. */
double costs_of_evacuation(void);
double costs_of_copying(size_t bytes);
double costs_of_cards(size_t count);

/* The share of eden that has survived lately, and of promoted bytes that held no pointers. */
double costs_eden_survival(void);
double costs_pointer_free_share(void);

/* The largest eden whose collection is expected to take this long. */
size_t costs_eden_within(double ns);

/* The share of the time that stores of young pointers cost in faults, if all pages are watched. */
double costs_fault_share(void);

/* The smallest eden at which the fixed cost of pauses is only this share of the time. */
size_t costs_eden_to_amortize(double share);

/* What a pause takes besides its tracing, on a machine that is not busy. */
double costs_least_fixed(void);
/* What a pause plans for: the collector's share of pause-target. */
double costs_pause_budget(void);
