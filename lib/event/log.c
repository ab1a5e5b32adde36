// SPDX-License-Identifier: MIT
/* Formats lines, and runs the thread that takes them from the queue to the file. */
#include "event/log.h"

#include "base/options.h"
#include "event/counters.h"
#include "event/log_file.h"
#include "event/log_output.h"
#include "event/log_queue.h"
#include "os/os.h"
#include "os/spawn.h"

#include <locale.h>
#include <string.h>
#include <unistd.h>

/* After a write, lines gather for this long without waking the writer. */
#define NAP_NS (10 * NS_PER_MS)
#define FIFO_RETRY_NS (200 * NS_PER_MS)
#define FLUSH_LIMIT_NS (900 * NS_PER_MS)

enum writer_state { WRITER_ABSENT, WRITER_AWAKE, WRITER_NAPPING, WRITER_ASLEEP };
/* Each includes the one before it. A flush comes only at exit, so a writer gets each once. */
enum writer_request { REQUEST_NONE, REQUEST_FLUSH, REQUEST_END };

static enum log_detail shown_detail;
static uint64_t uptime_origin_ns;
static locale_t c_locale;
static uint64_t unreported_drops;

static struct {
	uint32_t state;
	uint32_t asked, done; /* requests */
	bool line_is_torn; /* the file ends in part of a line */
	pid_t process;
} writer;

bool log_shows(enum log_detail detail)
{
	return detail <= shown_detail;
}

static size_t format_label(char line[LOG_LINE_SIZE], struct log_label label)
{
	uint64_t ms = (label.time_ns - uptime_origin_ns) / NS_PER_MS;
	size_t length = snprintf(line, LOG_LINE_SIZE, "[%" PRIu64 ".%03" PRIu64 "s][%s][%.64s] ",
				 ms / 1000, ms % 1000, label.level, label.tags);

	if (label.id != LOG_NO_ID)
		length += snprintf(line + length, LOG_LINE_SIZE - length, "GC(%" PRIu64 ") ",
				   label.id);
	return length;
}

static void count_drops(uint64_t lines)
{
	__atomic_fetch_add(&unreported_drops, lines, __ATOMIC_RELAXED);
	counters_tally(TALLY_DROPPED_LINES, lines, 0);
}

void log_vadd(struct log_label label, const char *format, va_list arguments)
{
	KEEP_ERRNO;
	char line[LOG_LINE_SIZE];
	size_t length = format_label(line, label);
	locale_t programs_locale = uselocale(c_locale);
	int text_length = vsnprintf(line + length, sizeof(line) - length, format, arguments);

	uselocale(programs_locale);
	length = min_size(length + (text_length > 0 ? text_length : 0), sizeof(line) - 1);
	/* A name must not be able to forge a line, or to command a terminal. */
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)line[i] < ' ' || line[i] == '\x7f')
			line[i] = '?';
	line[length++] = '\n';
	if (!log_queue_put(line, length))
		count_drops(1);
}

void log_add(struct log_label label, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_vadd(label, format, arguments);
	va_end(arguments);
}

static void wake_writer(bool even_from_nap)
{
	/* Pairs with rest(): either the writer sees our work, or we see that it rests. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);

	uint32_t state = READ_ONCE(writer.state);

	if ((state == WRITER_ASLEEP || (state == WRITER_NAPPING && even_from_nap)) &&
	    compare_exchange(writer.state, &state, WRITER_AWAKE, __ATOMIC_RELAXED))
		os_futex_wake_all(&writer.state);
}

void log_send(void)
{
	wake_writer(log_queue_length() > LOG_QUEUE_SIZE / 4);
}

static void rest(enum writer_state state, uint64_t timeout_ns)
{
	WRITE_ONCE(writer.state, state);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (READ_ONCE(writer.asked) == writer.done &&
	    (state == WRITER_NAPPING || !log_queue_has_line()))
		os_futex_wait(&writer.state, state, timeout_ns);
	WRITE_ONCE(writer.state, WRITER_AWAKE);
}

/* Returns the number of lines that were not written whole. */
static size_t write_lines(const char *text, size_t length)
{
	size_t written = 0, lost = 0;
	int descriptor;

	while ((descriptor = log_file_prepare(length)) < 0 && errno == ENXIO)
		os_sleep(FIFO_RETRY_NS);
	if (descriptor >= 0 && writer.line_is_torn)
		writer.line_is_torn = !log_output_write(descriptor, "\n", 1);
	if (descriptor >= 0 && !writer.line_is_torn)
		written = log_output_write(descriptor, text, length);
	if (written)
		writer.line_is_torn = text[written - 1] != '\n';
	for (size_t i = written; i < length; i++)
		lost += text[i] == '\n';
	return lost;
}

static void report_drops(void)
{
	uint64_t drops = READ_ONCE(unreported_drops);
	char line[LOG_LINE_SIZE];

	if (!drops)
		return;

	size_t length = format_label(
		line, (struct log_label){ os_now_ns(), "warning", "gc,log", LOG_NO_ID });

	length += snprintf(line + length, sizeof(line) - length, "Lines dropped: %" PRIu64 "\n",
			   drops);
	if (!write_lines(line, length))
		__atomic_fetch_sub(&unreported_drops, drops, __ATOMIC_RELAXED);
}

static void drain_queue(void)
{
	/* A pipe takes this much in one piece, so no other writer's text lands inside a line. */
	char batch[PIPE_BUF];
	size_t length, since_report = 0;

	while ((length = log_queue_take(batch, sizeof(batch)))) {
		count_drops(write_lines(batch, length));
		/* A queue that overflows may never be seen empty. */
		if ((since_report += length) >= LOG_QUEUE_SIZE) {
			since_report = 0;
			report_drops();
		}
	}
	report_drops();
}

/* The collector does not know this thread, which therefore must not touch the heap. */
static void *run_writer(void *unused)
{
	pthread_setname_np(pthread_self(), "pagegc-log");
	log_output_start();
	os_publish(&writer.state, WRITER_AWAKE);
	for (;;) {
		/* Read first, so that what was queued before the request is drained. */
		uint32_t request = load_acquire(writer.asked);

		drain_queue();
		/* Whole lines may be queued behind one that a preempted thread has not finished. */
		while (request != writer.done && log_queue_length()) {
			os_sleep(NS_PER_MS);
			drain_queue();
		}
		if (request == REQUEST_END)
			break;
		if (request != writer.done)
			os_publish(&writer.done, request);
		rest(WRITER_NAPPING, NAP_NS);
		rest(WRITER_ASLEEP, OS_FOREVER);
	}
	log_output_stop();
	os_publish(&writer.done, REQUEST_END);
	return unused;
}

/* Returns 0 or an errno. */
static int start_writer(void)
{
	memset(&writer, 0, sizeof(writer));
	unreported_drops = 0;

	int error = log_queue_reset() ? os_spawn(NULL, run_writer, NULL, OS_SMALL_STACK) : ENOMEM;

	if (error)
		return error;
	writer.process = getpid();
	/* Until then the ring has a descriptor, which the program could close. */
	os_await_change(&writer.state, WRITER_ABSENT, OS_FOREVER);
	return 0;
}

/* Returns false if the writer takes too long. */
static bool ask_writer(enum writer_request request)
{
	uint64_t deadline_ns = os_now_ns() + FLUSH_LIMIT_NS;

	if (writer.process != getpid())
		return true;
	store_release(writer.asked, request);
	wake_writer(true);
	for (uint32_t done; (done = load_acquire(writer.done)) < request;)
		if (!os_await_change(&writer.done, done, deadline_ns))
			return false;
	return true;
}

/* After the program's own exit handlers and destructors, which may collect. */
__attribute__((destructor(101))) static void flush_at_exit(void)
{
	ask_writer(REQUEST_FLUSH);
}

int log_start(uint64_t start_ns)
{
	shown_detail = LOG_OFF;
	if (!ask_writer(REQUEST_END))
		return fail(EBUSY, "the log of the pgc_init that failed is still being written");
	if (!*options.log || !strcasecmp(options.log, "off"))
		return 0;
	if (log_file_open() != 0)
		return -1;
	uptime_origin_ns = start_ns;
	c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);

	int error = start_writer();

	if (error)
		return fail(error, "cannot start the thread that writes the log: %s",
			    strerror(error));
	shown_detail = !strcmp(options.log_detail, "all")    ? LOG_ALL :
		       !strcmp(options.log_detail, "phases") ? LOG_PHASES :
							       LOG_BASIC;
	return 0;
}

void log_fork_child(void)
{
	if (!log_shows(LOG_BASIC))
		return;
	log_file_fork_child();
	/* The parent writes what was queued. With no writer, lines end up counted as dropped. */
	start_writer();
}
