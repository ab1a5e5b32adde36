// SPDX-License-Identifier: MIT
#include "text.h"

#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { NOT_UTF8 = -1, LAST_CODE_POINT = 0x10ffff };

void text_init(void)
{
	setlocale(LC_CTYPE, "C.UTF-8");
	tzset();
}

/* Reads one character, or one stray byte, and returns its size. */
static size_t decode(const char *bytes, long *code)
{
	mbstate_t state = { 0 };
	wchar_t character;
	ssize_t size = mbrtowc(&character, bytes, strnlen(bytes, 4), &state);
	bool valid = size > 0 && character <= LAST_CODE_POINT;

	*code = valid ? character : NOT_UTF8;
	return valid ? size : 1;
}

static bool is_harmless(long code)
{
	bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);

	return code != NOT_UTF8 && iswprint(code) && !reorders;
}

struct text printable(const char *name)
{
	struct text out;
	size_t used = 0;

	while (*name && used < sizeof(out.text) - sizeof("\\x00\\x00\\x00\\x00")) {
		long code;

		for (size_t left = decode(name, &code); left; left--, name++) {
			if (is_harmless(code))
				out.text[used++] = *name;
			else
				used += sprintf(out.text + used, "\\x%02x", (unsigned char)*name);
		}
	}
	out.text[used] = 0;
	return out;
}

void put_json_string(FILE *out, const char *name)
{
	fputc('"', out);
	while (*name) {
		long code;
		size_t size = decode(name, &code);

		if (code == NOT_UTF8)
			fputs("\\ufffd", out);
		else if (code < 0x80 ? code < ' ' || strchr("\"\\<>&\x7f", code) :
				       code < 0x10000 && !is_harmless(code))
			fprintf(out, "\\u%04lx", code);
		else
			fwrite(name, 1, size, out);
		name += size;
	}
	fputc('"', out);
}

__attribute__((format(printf, 1, 2))) static struct text formatted(const char *format, ...)
{
	struct text out;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(out.text, sizeof(out.text), format, arguments);
	va_end(arguments);
	return out;
}

struct text duration(uint64_t ns)
{
	return formatted("%.3fms", (double)ns / MILLISECOND);
}

struct text byte_size(uint64_t bytes)
{
	return bytes < 10 << 20 ? formatted("%" PRIu64 "K", bytes >> 10) :
				  formatted("%" PRIu64 "M", bytes >> 20);
}

struct text wall_time(uint64_t ns)
{
	/* Converted afresh, since the wall clock may be set during a run of days. */
	uint64_t wall = clock_ns(CLOCK_REALTIME) - (now_ns() - ns);
	time_t seconds = wall / SECOND;
	char date[32], zone[8];
	struct tm local;

	localtime_r(&seconds, &local);
	strftime(date, sizeof(date), "%FT%T", &local);
	strftime(zone, sizeof(zone), "%z", &local);
	return formatted("%s.%03" PRIu64 "%s", date, wall % SECOND / MILLISECOND, zone);
}

struct text process_label(const struct span *span)
{
	return formatted("%s[%u]", printable(span->comm).text, span->pid);
}

static const char *type_name(enum record_type type)
{
	static const char *const names[SPAN_TYPES] = {
		[RECORD_PAUSE] = "Pause",
		[RECORD_CYCLE] = "Concurrent Cycle",
		[RECORD_CONCURRENT_PHASE] = "Concurrent Phase",
		[RECORD_STALL] = "Allocation Stall",
		[RECORD_BARRIER_WAIT] = "Read Barrier Wait",
		[RECORD_REQUEST] = "(unnamed)",
	};

	return names[type];
}

const char *name_of(const struct span *span)
{
	if (*span->name)
		return span->name;
	return span->runtime == RUNTIME_HOTSPOT && pause_of(span) ? "Safepoint" :
								    type_name(span->type);
}

struct text title_of(const struct span *span)
{
	const struct pause *pause = pause_of(span);

	if (request_of(span))
		return formatted("Request %s", name_of(span));
	if (pause && *pause->cause)
		return formatted("%s (%s)", name_of(span), pause->cause);
	return formatted("%s", name_of(span));
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory) {
		complain("out of memory");
		exit(EXIT_FAILURE);
	}
	return memory;
}

int complain(const char *format, ...)
{
	char line[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	fprintf(stderr, "pagegc-trace: %s\n", line);
	return -1;
}
