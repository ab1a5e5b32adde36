/* SPDX-License-Identifier: MIT */
/*
 * Which files the tracer is attached to. A file is attached once for each traced process, which
 * leaves other users of it untouched, or else once for the whole machine.
 */
#pragma once
#include "common.h"

#include <sys/types.h>

/* `target` is the process that is looked at from time to time, or EVERY_PROCESS. */
void attachments_start(pid_t target);
/* Attaches to whatever this process has mapped and that has probes. */
void attachments_inspect(pid_t pid);
/* Call it several times a second: it finds new code, and retires what nobody runs any more. */
void attachments_review(void);
/* One slow step in detaching what was retired. False if there was nothing to do. */
bool attachments_tidy(void);

bool attachments_found_probes(void);
/* How often probes were found but could not be attached, or a JVM had none. */
uint64_t attachments_failures(void);
unsigned int attachments_blind_spots(void);
