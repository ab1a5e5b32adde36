/* SPDX-License-Identifier: MIT */
/*
 * The log's thread. It takes no signal, is unknown to the collector and so must not touch the heap,
 * and does not keep the process alive once the program's last thread has called pthread_exit.
 */
#pragma once

/* One at a time, and again in a forked child. Returns 0 or an errno. */
int service_thread_start(void (*serve)(void));
