// SPDX-License-Identifier: MIT
/* It calls nothing that pagegc defines, so --as-needed would drop the library. */
int engine_run();

int main()
{
	return engine_run();
}
