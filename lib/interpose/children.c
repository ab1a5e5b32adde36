// SPDX-License-Identifier: MIT
/* The calls whose child shares the caller's thread-locals. It must not park the caller's record. */
#include "os/libc.h"
#include "os/system_call.h"
#include "thread/mutator.h"

#include <sched.h>
#include <unistd.h>

USES_LIBC(vfork)
USES_LIBC(clone)

__attribute__((used)) void *prepare_vfork(void)
{
	mutator_lend(false);
	return os_libc_symbol(&libc_vfork, "vfork");
}

OS_DEFINE_DETOUR(vfork, prepare_vfork);

typedef int full_clone(int (*start)(void *), void *stack, int flags, void *argument, pid_t *id,
		       void *thread_pointer, pid_t *childs_id);

EXPORT __attribute__((weak)) full_clone interposed_clone __asm__("clone");

int interposed_clone(int (*start)(void *), void *stack, int flags, void *argument, pid_t *id,
		     void *thread_pointer, pid_t *childs_id)
{
	if ((flags & (CLONE_VM | CLONE_SETTLS)) == CLONE_VM)
		mutator_lend(!(flags & CLONE_VFORK));
	return LIBC(clone)(start, stack, flags, argument, id, thread_pointer, childs_id);
}
