// SPDX-License-Identifier: MIT
#include "os/path.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

bool path_pattern_init(struct path_pattern *pattern, const char *text)
{
	pattern->text = text;
	*pattern->directory = '\0';
	return *text == '/' || getcwd(pattern->directory, sizeof(pattern->directory));
}

bool path_pattern_expand(const struct path_pattern *pattern, char to[PATH_MAX])
{
	const char *directory = pattern->directory;
	size_t length = snprintf(to, PATH_MAX, "%s%s", directory, *directory ? "/" : "");

	for (const char *from = pattern->text; *from && length < PATH_MAX; from++) {
		bool is_escape = from[0] == '%' && (from[1] == 'p' || from[1] == '%');

		from += is_escape;
		if (is_escape && *from == 'p')
			length += snprintf(to + length, PATH_MAX - length, "%d", getpid());
		else
			length += snprintf(to + length, PATH_MAX - length, "%c", *from);
	}
	if (length < PATH_MAX)
		return true;
	*to = '\0';
	errno = ENAMETOOLONG;
	return false;
}
