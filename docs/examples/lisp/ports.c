// SPDX-License-Identifier: MIT
/* Open files. A program may close one, or drop it and leave that to its finalizer. */
#include "engine.h"

#include <string.h>

struct port {
	enum kind kind;
	struct string *path;
	pthread_mutex_t lock; /* so that no thread closes the stream under another */
	FILE *stream; /* NULL once it is closed */
};

static const pgc_type *port_type;
static _Atomic size_t streams_closed;

void ports_start(void)
{
	port_type = must(PGC_TYPE(struct port, path));
}

/* Returns 0 or an error number. */
static int close_stream(struct port *port)
{
	int error = 0;

	pthread_mutex_lock(&port->lock);
	if (port->stream) {
		error = fclose(port->stream) == 0 ? 0 : errno;
		port->stream = NULL;
		streams_closed++;
	}
	pthread_mutex_unlock(&port->lock);
	return error;
}

static void finalize_port(void *port, void *unused)
{
	(void)unused;
	close_stream(port);
}

/* The collector watches the limit of the process, but not that of the system. */
static FILE *open_stream(const char *path, const char *mode)
{
	for (;;) {
		size_t closed_before = streams_closed;
		FILE *stream = fopen(path, mode);
		int error = errno;

		if (stream || (error != EMFILE && error != ENFILE))
			return stream;
		pgc_collect();
		pgc_run_finalizers();
		errno = error;
		if (streams_closed == closed_before)
			return NULL;
	}
}

value port_open(const char *path, const char *mode)
{
	struct port *port = must(pgc_new_fixed(port_type, 1));

	/* All that allocates comes first, so that a full heap cannot leak a descriptor. */
	port->kind = PORT;
	port->path = make_string(path, strlen(path));
	pthread_mutex_init(&port->lock, NULL);
	must(pgc_finalizer_new(port, finalize_port, NULL));
	port->stream = open_stream(path, mode);
	if (!port->stream)
		throw("cannot open %s: %m", path);
	return port;
}

static void check(const struct port *port, const char *verb, int error)
{
	if (error)
		throw("cannot %s %s: %s", verb, port->path->text, strerror(error));
}

void port_close(value port)
{
	check(port, "close", close_stream(port));
}

static void lock_if_open(struct port *port)
{
	pthread_mutex_lock(&port->lock);
	if (!port->stream) {
		pthread_mutex_unlock(&port->lock);
		throw("%s is closed", port->path->text);
	}
}

struct string *port_read(value any, int delimiter)
{
	struct port *port = any;

	lock_if_open(port);

	ssize_t length = getdelim(&engine->line, &engine->line_size, delimiter, port->stream);
	int error = length < 0 && !feof(port->stream) ? errno : 0;

	pthread_mutex_unlock(&port->lock);
	check(port, "read", error);
	return length < 0 ? NULL : make_string(engine->line, length);
}

const char *path_of(const struct string *string)
{
	if (strlen(string->text) != string->length)
		throw("a path cannot hold a NUL");
	return string->text;
}

static value open_input(value *arguments)
{
	return port_open(path_of(arguments[0]), "re");
}

static value open_output(value *arguments)
{
	return port_open(path_of(arguments[0]), "we");
}

static value read_line(value *arguments)
{
	struct string *line = port_read(arguments[0], '\n');

	if (!line)
		return boolean(false);
	if (line->text[line->length - 1] == '\n')
		line->text[--line->length] = '\0';
	return line;
}

static value write_line(value *arguments)
{
	struct port *port = arguments[0];

	lock_if_open(port);
	print(arguments[1], port->stream, 0);
	putc('\n', port->stream);

	int error = ferror(port->stream) ? errno : 0;

	clearerr(port->stream);
	pthread_mutex_unlock(&port->lock);
	check(port, "write", error);
	return arguments[1];
}

static value close_port(value *arguments)
{
	port_close(arguments[0]);
	return boolean(true);
}

const struct builtin port_builtins[] = {
	BUILTIN("open-input", open_input, STRING), BUILTIN("open-output", open_output, STRING),
	BUILTIN("read-line", read_line, PORT),	   BUILTIN("write-line", write_line, PORT, ANY),
	BUILTIN("close", close_port, PORT),	   { 0 },
};
