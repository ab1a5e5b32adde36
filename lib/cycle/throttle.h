/* SPDX-License-Identifier: MIT */
#pragma once
#include "base/base.h"

/* Slows down a thread that outruns the cycle. It holds no lock, and is about to take `bytes`. */
void throttle(size_t bytes, bool starts_old);
