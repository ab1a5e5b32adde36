// SPDX-License-Identifier: MIT
#include "os/open_files.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>

enum { FIRST_SAMPLES = 64, REFINEMENT = 4, ENOUGH_FREE = 16 };

static size_t read_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) ? 0 : min_size(limit.rlim_cur, INT_MAX);
}

/* One poll could ask about many, but it calls their drivers, and takes O_PATH files for closed. */
static bool is_free(int number)
{
	KEEP_ERRNO;
	return fcntl(number, F_GETFD) < 0 && errno == EBADF;
}

/* Tries every `stride`th number from the top down, until `found` is full. */
static size_t sample(size_t limit, size_t stride, int found[FIRST_SAMPLES])
{
	size_t count = 0;

	for (size_t number = limit; number >= stride && count < FIRST_SAMPLES;) {
		number -= stride;
		if (is_free((int)number))
			found[count++] = (int)number;
	}
	return count;
}

struct open_files open_files_survey(void)
{
	struct open_files survey = { .limit = read_limit() };
	size_t stride = max_size((survey.limit + FIRST_SAMPLES - 1) / FIRST_SAMPLES, 1), count;
	int found[FIRST_SAMPLES];

	while ((count = sample(survey.limit, stride, found)) < ENOUGH_FREE && stride > 1)
		stride = (stride + REFINEMENT - 1) / REFINEMENT;
	survey.free = count * stride;
	for (size_t i = 0; i < WATERMARKS; i++)
		survey.watermarks[i] = count ? found[count >> (i + 1)] : -1;
	return survey;
}

bool open_files_reach_watermark(const struct open_files *survey)
{
	for (size_t i = 0; i < WATERMARKS; i++)
		if (survey->watermarks[i] >= 0 && !is_free(survey->watermarks[i]))
			return true;
	return read_limit() != survey->limit;
}
