/* SPDX-License-Identifier: MIT */
/* A short search from one cell, which marks nothing. For the binding's process_weak. */
#pragma once
#include "base/base.h"

/*
 * False only if the cell surely leads to no marked cell that the program scans. Unless the trace
 * was of the whole heap in one pause, such a cell may be dead too, and will be scanned regardless.
 */
bool cell_may_lead_to_marked_client(uintptr_t address);
