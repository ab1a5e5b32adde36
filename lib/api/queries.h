/* SPDX-License-Identifier: MIT */
/* The process's side of event/query.h. */
#pragma once
#include "event/query.h"

/*
 * A server runs on an attached thread of its own, with no lock held, perhaps beside others. The
 * query is untrusted, but its text ends. `output` is a blocking pipe, which gives EPIPE and no
 * signal once the command has gone. Returns 0, or -1 through fail(): the command prints the reason.
 */
typedef int query_server(const struct query *query, int output);

query_server serve_sampling, serve_profile;
query_server serve_collect, serve_histogram, serve_paths, serve_dump;

/* For a server: sleeps that long, and returns true; or false as soon as nobody reads `output`. */
bool query_wait(int output, uint64_t ns);

void queries_start(void);
void queries_fork_child(void);
