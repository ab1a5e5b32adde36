/* SPDX-License-Identifier: MIT */
#pragma once

/* Returns 0 once pgc_init has succeeded, or else -1 through fail(), naming `call`. */
int require_heap(const char *call);
