/* SPDX-License-Identifier: MIT */
#pragma once
#include "space/space.h"
#include "policy/collector.h"

extern const struct collector serial_collector, parallel_collector, cms_collector, g1_collector,
	z_collector;

/* `sticky`, with the threads of that collector: parallel and concurrent only if it is. */
const struct collector *sticky_collector(const struct collector *like);
