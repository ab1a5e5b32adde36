/* SPDX-License-Identifier: MIT */
#pragma once
#include "support/child.h"

#include <pagegc.h>

#include <errno.h>
#include <string.h>

/* `failed` says whether its call failed, which must be with this error and these words. */
#define CHECK_FAILS(failed, error, words) \
	(errno = 0, CHECK((failed) && errno == (error) && strstr(pgc_error(), words)))
