// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving drop-in after-libc
/* The only pointers are values of keys, in a thread that registers itself with libgc. */
#include "texts.h"

#include <threads.h>

#undef pthread_create
#undef pthread_join

static pthread_key_t key;
static tss_t late_key;
static long wrong;

static NOINLINE void set_values(void)
{
	pthread_setspecific(key, new_lone_text("early"));
	tss_set(late_key, new_lone_text("late"));
}

static void *run(void *unused)
{
#ifdef LIBGC
	struct GC_stack_base base;

	GC_get_stack_base(&base);
	GC_register_my_thread(&base);
#endif
	set_values();
	overwrite_garbage();
	wrong += check_text("key", pthread_getspecific(key), "early");
	wrong += check_text("tss", tss_get(late_key), "late");
#ifdef LIBGC
	GC_unregister_my_thread();
#endif
	return unused;
}

int main(void)
{
	pthread_t thread;

	start();
#ifdef LIBGC
	GC_allow_register_threads();
#endif
	pthread_key_create(&key, NULL);
	/* glibc keeps the values of all but the first 32 in malloc memory. */
	for (int i = 0; i < 500; i++)
		tss_create(&late_key, NULL);
	if (pthread_create(&thread, NULL, run, NULL))
		return 2;
	pthread_join(thread, NULL);
	return report(wrong);
}
