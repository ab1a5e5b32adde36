/* SPDX-License-Identifier: MIT */
/*
 * Collects when descriptors run low in a program that makes finalizers, for both interfaces.
 *
 * It watches the descriptors and not the number of finalizers, so those that hold none cause no
 * collection, however many they are.
 */
#pragma once
#include "base/base.h"

/* How an interface gets the finalizers run that are due. */
struct finalizer_runner {
	/* With no lock. Runs them, or has them run. Returns whether another thread may do that. */
	bool (*prompt)(void);
	bool (*are_pending)(void); /* on the terms of finalizers_await */
};

/* Counts a new finalizer, with no lock. If it returns true, call the next soon. */
bool descriptors_are_low(void);
/* The caller is attached, holds no lock of the library, and is not running a finalizer. */
void descriptors_relieve(const struct finalizer_runner *runner);

void descriptors_fork_child(void);
