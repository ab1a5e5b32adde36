// SPDX-License-Identifier: MIT
/* A service with a leak, for docs/guide/leaks.md. It serves a request each millisecond. */
#include <pagegc.h>

#include <err.h>
#include <stddef.h>
#include <unistd.h>

struct session {
	struct session *next;
	long id;
	char *buffer;
};

enum { RECENT = 64 };

struct server {
	struct session **recent;
	struct session *failed; /* the leak: nothing ever takes a session off this list */
};

static struct server *server;
static const pgc_type *session_type;

static void *checked(void *object)
{
	if (!object)
		errx(1, "%s", pgc_error());
	return object;
}

static __attribute__((noinline)) struct session *open_session(long id)
{
	struct session *session = checked(pgc_new(session_type));

	session->id = id;
	session->buffer = checked(pgc_new_bytes(4000));
	return session;
}

static void serve(long id)
{
	struct session *session = open_session(id);

	if (id % 2) {
		session->next = server->failed;
		server->failed = session;
	} else {
		server->recent[id / 2 % RECENT] = session;
	}
}

int main(void)
{
	if (pgc_init(NULL) != 0)
		errx(1, "%s", pgc_error());
	session_type = PGC_TYPE(struct session, next, buffer);
	server = checked(pgc_new(PGC_TYPE(struct server, recent, failed)));
	server->recent = checked(pgc_new_pointers(RECENT));
	for (long id = 0;; id++) {
		serve(id);
		usleep(1000);
	}
}
