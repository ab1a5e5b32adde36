/* SPDX-License-Identifier: MIT */
/* Checks the caches and cards of roots against a scan that uses none. */
#pragma once
#include "roots/roots.h"

/*
 * In each pause. Every plain word that `uncached` reports must come in a scan with caches, and if
 * the last pause did not have it, in one with that pause as `since` too. Returns one that did not,
 * or 0. A blocked thread may change a root between the scans, so a failure should be tried again.
 */
uintptr_t root_audit(bool (*uncached)(struct root_visitor *visitor));
