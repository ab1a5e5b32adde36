/* SPDX-License-Identifier: MIT */
/* The option dump-on-oom. */
#pragma once

/* Checks its path, if it is set. Returns 0, or -1 through fail(). */
int dump_on_oom_init(void);
/*
 * An allocation has failed, and the caller holds no lock. The first call in a process writes the
 * dump, and others wait for that. It keeps errno and the text of the failure.
 */
void dump_on_oom(void);
