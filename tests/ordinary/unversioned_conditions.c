// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default
/* A library that was linked without the C library asks for its calls by name alone. */
#include "ordinary.h"

#include <dlfcn.h>

static const char source[] =
	"#include <pthread.h>\n"
	"static pthread_mutex_t mutex;\n"
	"static pthread_cond_t condition;\n"
	"static long turn;\n"
	"void begin(void) { pthread_cond_init(&condition, 0); }\n"
	"void end(void) { pthread_cond_destroy(&condition); }\n"
	"void take_turn(long parity) {\n"
	"	pthread_mutex_lock(&mutex);\n"
	"	while (turn % 2 != parity) pthread_cond_wait(&condition, &mutex);\n"
	"	turn++ % 2 ? pthread_cond_signal(&condition) : pthread_cond_broadcast(&condition);\n"
	"	pthread_mutex_unlock(&mutex);\n"
	"}\n";

static void *library;

static void call(const char *name, long argument)
{
	((void (*)(long))dlsym(library, name))(argument);
}

static void *take_turns(void *parity)
{
	for (int i = 0; i < 20; i++) {
		call("take_turn", (long)parity);
		make_garbage(1);
	}
	return NULL;
}

int main(void)
{
	FILE *compiler = popen("gcc -xc -shared -fPIC -nostdlib - -o unversioned.so", "w");
	pthread_t thread;

	if (!compiler || fputs(source, compiler) < 0 || pclose(compiler) ||
	    !(library = dlopen("./unversioned.so", RTLD_NOW)))
		return 2;
	start();
	call("begin", 0);
	pthread_create(&thread, NULL, take_turns, (void *)1);
	take_turns(NULL);
	pthread_join(thread, NULL);
	call("end", 0);
	collect();
	return report(0);
}
