/* SPDX-License-Identifier: MIT */
/* For a case that has a process to itself, and its threads. Whoever runs it defines the call. */
#pragma once

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void check_failed(const char *file, int line, const char *condition);
