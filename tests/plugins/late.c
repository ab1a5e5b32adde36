// SPDX-License-Identifier: MIT
/* A C program that loads pagegc by dlopen, so that nothing is interposed. It aborts on failure. */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static void *library;
static void *(*new_bytes)(size_t size);
static void (*collect)(void);
static int (*create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

static void *find(const char *name)
{
	void *symbol = dlsym(library, name);

	assert(symbol);
	return symbol;
}

static void *check_after_collecting(void *text)
{
	collect();
	for (int i = 0; i < 20000; i++)
		memset(new_bytes(8), 0xdd, 8);
	assert(!strcmp(text, "kept"));
	return NULL;
}

/* The library did not see this thread start. */
static void *pass_text_on(void *unused)
{
	char *text = memcpy(new_bytes(5), "kept", 5);
	pthread_t thread;
	int error = create(&thread, NULL, check_after_collecting, text);

	assert(!error);
	pthread_join(thread, NULL);
	check_after_collecting(text);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
	assert(library);
	new_bytes = find("pgc_new_bytes");
	collect = find("pgc_collect");
	create = find("pgc_thread_create");
	if (((int (*)(const char *))find("pgc_init"))("heap-max=24m,verify=1") != 0 ||
	    pthread_create(&thread, NULL, pass_text_on, NULL) != 0)
		return 1;
	pthread_join(thread, NULL);
	pass_text_on(NULL);
	return dlclose(library);
}
