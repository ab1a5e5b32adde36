// SPDX-License-Identifier: MIT
/* For docs/guide/references.md: finalizers close files, and a weak table keeps notes on them. */
#include <pagegc/references.h>

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { FILES = 10000 };

struct file {
	int descriptor;
};

static void *checked(void *object)
{
	if (!object)
		errx(1, "%s", pgc_error());
	return object;
}

static void close_file(void *object, void *data)
{
	const struct file *file = object;

	if (file->descriptor >= 0)
		close(file->descriptor);
	(void)data;
}

static struct file *open_file(const char *path)
{
	struct file *file = checked(pgc_new_bytes(sizeof(*file)));

	file->descriptor = -1;
	checked(pgc_finalizer_new(file, close_file, NULL));
	file->descriptor = open(path, O_RDONLY);
	if (file->descriptor < 0)
		err(1, "%s", path);
	return file;
}

static ssize_t read_file(struct file *file, void *buffer, size_t size)
{
	ssize_t count = read(file->descriptor, buffer, size);

	PGC_KEEP_ALIVE(file);
	return count;
}

int main(void)
{
	ssize_t total = 0;
	char byte;

	if (pgc_init(NULL) != 0)
		errx(1, "%s", pgc_error());

	pgc_table *notes = checked(pgc_table_new(NULL, NULL));

	for (int i = 0; i < FILES; i++) {
		struct file *file = open_file("/dev/zero");

		if (pgc_table_put(notes, file, "opened by main") != 0)
			errx(1, "%s", pgc_error());
		total += read_file(file, &byte, 1);
	}

	/* The first collection makes the finalizers due, and the second frees their objects. */
	pgc_collect();
	pgc_run_finalizers();
	pgc_collect();
	printf("read from %zd files; %zu notes are left\n", total, pgc_table_count(notes));
}
