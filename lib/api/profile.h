/* SPDX-License-Identifier: MIT */
/* Who has the sampler on: the option, `pagegc profile --start`, or a profile that is being taken.
 */
#pragma once

/* At start-up, under the heap lock: applies the option. Without memory it says so, and stays off.
 */
void sampling_init(void);
void sampling_fork_child(void);
