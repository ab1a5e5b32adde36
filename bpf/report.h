/* SPDX-License-Identifier: MIT */
/* Hands each record to the outputs. Functions that return -1 have said why on stderr. */
#pragma once
#include "arguments.h"

int report_open(const struct arguments *arguments);
void report_record(const struct span *span);
/* Call it several times a second. False once the lines have no reader. */
bool report_update(void);
int report_close(unsigned int blind_spots);
