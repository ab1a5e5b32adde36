// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default drop-in
/* A program from before glibc 2.3.2 has condition variables of another layout. */
#include "ordinary.h"

__asm__(".symver pthread_cond_init, pthread_cond_init@GLIBC_2.2.5\n"
	".symver pthread_cond_signal, pthread_cond_signal@GLIBC_2.2.5\n"
	".symver pthread_cond_wait, pthread_cond_wait@GLIBC_2.2.5");

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition;
static long turn;

static void *take_turns(void *parity)
{
	pthread_mutex_lock(&mutex);
	for (int i = 0; i < 20; i++) {
		while (turn % 2 != (long)parity)
			pthread_cond_wait(&condition, &mutex);
		make_garbage(1);
		turn++;
		pthread_cond_signal(&condition);
	}
	pthread_mutex_unlock(&mutex);
	return NULL;
}

int main(void)
{
	pthread_t thread;

	start();
	pthread_cond_init(&condition, NULL);
	pthread_create(&thread, NULL, take_turns, (void *)1);
	take_turns(NULL);
	pthread_join(thread, NULL);
	collect();
	return report(turn != 40);
}
