/* SPDX-License-Identifier: MIT */
/* Slows down a thread that outruns the cycle. It holds no lock, and is about to take `bytes`. */
#pragma once
#include "base/base.h"

/* Keeps the heap near its planned capacity, but never stops a thread for good. */
void throttle_near_capacity(size_t bytes, bool starts_old);
/* Acts only near the heap's limit, where the thread at last waits for the cycle. */
void throttle_near_limit(size_t bytes, bool starts_old);
