// SPDX-License-Identifier: MIT
#include <pagegc.h>

#include "base/base.h"

const char *pgc_error(void)
{
	return last_failure();
}
