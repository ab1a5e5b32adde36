/* SPDX-License-Identifier: MIT */
/* For short sections. If a pause takes the lock, it must never stop a thread that holds it. */
#pragma once
#include "os/os.h"

struct spinlock {
	bool held;
};

static inline void spin_lock(struct spinlock *lock)
{
	unsigned int steps = 0;

	while (__atomic_exchange_n(&lock->held, true, __ATOMIC_ACQUIRE))
		while (READ_ONCE(lock->held))
			os_spin(&steps);
}

static inline bool spin_try_lock(struct spinlock *lock)
{
	return !READ_ONCE(lock->held) && !__atomic_exchange_n(&lock->held, true, __ATOMIC_ACQUIRE);
}

static inline void spin_unlock(struct spinlock *lock)
{
	store_release(lock->held, false);
}
