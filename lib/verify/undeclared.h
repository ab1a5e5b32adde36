/* SPDX-License-Identifier: MIT */
/* Finds pointer fields that their types do not declare. */
#pragma once
#include "verify/census.h"

/*
 * For each census in turn, once `reachable` is filled: reports such a field if it has lost its
 * object since the last, and notes what they hold now. `has_program_run` is for the time between
 * the two.
 */
void undeclared_check(const struct census *census, bool has_program_run);
