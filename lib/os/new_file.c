// SPDX-License-Identifier: MIT
#include "os/new_file.h"

#include "os/os.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PRIVATE = S_IRUSR | S_IWUSR, WRITING = O_WRONLY | O_CLOEXEC | O_NOCTTY };

static int refuse(const char *path)
{
	return fail(errno, "cannot write \"%.200s\": %m", path);
}

/* From malloc, with its final slash; or NULL. */
static char *directory_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? strndup(path, slash + 1 - path) : strdup("./");
}

/* For a file that does not exist. From malloc, or NULL. */
static char *resolve_directory(const char *path)
{
	char *directory = directory_of(path), *real = directory ? realpath(directory, NULL) : NULL;
	char *whole = NULL;

	if (real && asprintf(&whole, "%s/%s", real, basename(path)) < 0)
		whole = NULL;
	free(directory);
	free(real);
	return whole;
}

/* Sets file->path. Returns false with errno. */
static bool locate(struct new_file *file, const char *path)
{
	struct stat status;

	*file = (struct new_file){ .path = NULL };
	if (stat(path, &status) != 0)
		return errno == ENOENT && *basename(path) && (file->path = resolve_directory(path));
	if (S_ISREG(status.st_mode))
		return (file->path = realpath(path, NULL));
	errno = EISDIR;
	return !S_ISDIR(status.st_mode);
}

int new_file_check(const char *path)
{
	struct new_file file;
	char *directory = NULL;
	bool is_good = locate(&file, path);

	if (file.path)
		is_good = (directory = directory_of(file.path)) &&
			  faccessat(AT_FDCWD, directory, W_OK, AT_EACCESS) == 0;
	free(directory);
	free(file.path);
	return is_good ? 0 : refuse(path);
}

#define OWN_DESCRIPTORS "/proc/thread-self/fd/"

static int create(struct new_file *file)
{
	char *directory = directory_of(file->path);
	int number = -1;

	if (directory && asprintf(&file->hidden_path, "%s.pagegc-%d-%" PRIx64, directory, gettid(),
				  os_now_ns()) >= 0) {
		if (access(OWN_DESCRIPTORS, X_OK) == 0)
			number = open(directory, WRITING | O_TMPFILE, PRIVATE);
		if (number < 0) {
			number = open(file->hidden_path, WRITING | O_CREAT | O_EXCL, PRIVATE);
			file->is_named = number >= 0;
		}
	} else {
		file->hidden_path = NULL;
	}
	free(directory);
	return number;
}

int new_file_open(struct new_file *file, const char *path)
{
	/* With O_CREAT, fs.protected_fifos refuses a pipe that another user has left in /tmp. */
	if (locate(file, path) &&
	    descriptor_adopt(&file->descriptor,
			     file->path ? create(file) : open(path, WRITING | O_CREAT, PRIVATE)))
		return 0;
	new_file_close(file);
	return refuse(path);
}

/* A link cannot replace a file, so the hidden name comes first. */
static bool give_name(struct new_file *file)
{
	char own[sizeof(OWN_DESCRIPTORS) + 16];

	snprintf(own, sizeof(own), OWN_DESCRIPTORS "%d", file->descriptor.number);
	if (!file->is_named &&
	    linkat(AT_FDCWD, own, AT_FDCWD, file->hidden_path, AT_SYMLINK_FOLLOW) != 0)
		return false;
	file->is_named = rename(file->hidden_path, file->path) != 0;
	return !file->is_named;
}

int new_file_commit(struct new_file *file)
{
	if (!file->path)
		return 0;
	errno = EBADF;
	/* Some file systems find the disk full only now. */
	if (descriptor_is_ours(&file->descriptor) && fsync(file->descriptor.number) == 0 &&
	    give_name(file))
		return 0;
	return refuse(file->path);
}

void new_file_close(struct new_file *file)
{
	KEEP_ERRNO;

	if (file->is_named)
		unlink(file->hidden_path);
	file->is_named = false;
	descriptor_close(&file->descriptor);
	free(file->path);
	free(file->hidden_path);
}
