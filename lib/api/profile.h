/* SPDX-License-Identifier: MIT */
/* Who has the sampler on: the option, `pagegc profile --start`, or a profile under way. */
#pragma once

/* At start-up, under the heap lock: applies the option, or says why it cannot. */
void sampling_init(void);
void sampling_fork_child(void);
