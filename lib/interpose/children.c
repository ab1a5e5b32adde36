// SPDX-License-Identifier: MIT
/* The calls whose child shares the caller's thread-locals. It must not park the caller's record. */
#include "interpose/interpose.h"
#include "os/system_call.h"
#include "thread/mutator.h"

#include <sched.h>

USES_LIBC(vfork)

__attribute__((used)) void *prepare_vfork(void)
{
	mutator_lend(false);
	return os_libc_symbol(&libc_vfork, "vfork");
}

OS_DEFINE_DETOUR(vfork, prepare_vfork);

static long prepare_clone(long flags)
{
	if ((flags & (CLONE_VM | CLONE_SETTLS)) == CLONE_VM)
		mutator_lend(!(flags & CLONE_VFORK));
	return flags;
}

INTERPOSE(WEAK_EXPORT, clone, next(a, b, prepare_clone(c), d, e, f, g))
