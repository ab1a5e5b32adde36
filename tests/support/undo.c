// SPDX-License-Identifier: MIT
#include "support/undo.h"

#include "policy/policy.h"

#include <stdlib.h>

size_t undone, forced_within;
static unsigned int seed = 1;

void __real_evacuate_undo(void);
uint64_t __real_policy_copying_ns(const struct policy *policy, const struct measurements *now);
size_t __real_policy_least_copying(const struct policy *policy);

void __wrap_evacuate_undo(void)
{
	undone++;
	__real_evacuate_undo();
}

uint64_t __wrap_policy_copying_ns(const struct policy *policy, const struct measurements *now)
{
	return forced_within ? (uint64_t)rand_r(&seed) % 2 : __real_policy_copying_ns(policy, now);
}

size_t __wrap_policy_least_copying(const struct policy *policy)
{
	return forced_within ? rand_r(&seed) % forced_within : __real_policy_least_copying(policy);
}
