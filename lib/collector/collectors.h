/* SPDX-License-Identifier: MIT */
#pragma once
#include "cycle/collector.h"

extern const struct collector serial_collector, parallel_collector, cms_collector, g1_collector,
	z_collector;

/* `sticky`, with the threads of that collector: parallel and concurrent only if it is. */
const struct collector *sticky_collector(const struct collector *like);

/* Serial's choice of pauses, which is parallel's too. */
enum scope collect_generations(struct collection collection);
