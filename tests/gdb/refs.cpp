// SPDX-License-Identifier: MIT
#include <pagegc.h>

int main()
{
	if (pgc_init("heap-max=64m") != 0)
		return 1;

	long *plain = static_cast<long *>(pgc_new_bytes(sizeof(long)));
	pgc::ref<long> slot = plain, &alias = slot;

	__asm__ volatile("int3; nop");
	return *alias;
}
