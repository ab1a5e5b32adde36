// SPDX-License-Identifier: MIT
#include <stddef.h>

void NAME(void *(*allocate)(size_t size))
{
	for (int i = 0; i < 10; i++)
		allocate(100);
}
