/* SPDX-License-Identifier: MIT */
/* The signals by which a user ends a command. */
#pragma once
#include "base/base.h"

#include <signal.h>

/* One that is ignored, as under nohup, stays so. */
static inline void handle_endings(sighandler_t handler)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (signal(endings[i], handler) == SIG_IGN)
			signal(endings[i], SIG_IGN);
}
