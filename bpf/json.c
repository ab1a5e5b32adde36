// SPDX-License-Identifier: MIT
#include "json.h"

#include <inttypes.h>

/* Pauses and cycles belong to no one thread. They get ids above any that the kernel gives out. */
enum track { TRACK_PAUSES = 1 << 22, TRACK_CONCURRENT = 2 << 22 };

static const char *const categories[SPAN_TYPES] = {
	[RECORD_PAUSE] = "pause",
	[RECORD_CYCLE] = "cycle",
	[RECORD_CONCURRENT_PHASE] = "concurrent",
	[RECORD_STALL] = "stall",
	[RECORD_BARRIER_WAIT] = "barrier",
	[RECORD_REQUEST] = "request",
};

/* These three add a member to an object that has one already. */
static void put_text(FILE *out, const char *key, const char *text)
{
	fprintf(out, ",\"%s\":", key);
	put_json_string(out, text);
}

static void put_count(FILE *out, const char *key, uint64_t count)
{
	fprintf(out, ",\"%s\":%" PRIu64, key, count);
}

static void put_microseconds(FILE *out, const char *key, uint64_t ns)
{
	fprintf(out, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, ns / MICROSECOND, ns % MICROSECOND);
}

static uint32_t track_of(const struct span *span)
{
	if (is_wait(span) || request_of(span))
		return span->tid;
	return span->pid + (span->type == RECORD_PAUSE ? TRACK_PAUSES : TRACK_CONCURRENT);
}

static void open_event(FILE *out, char type, const char *name, uint32_t pid, uint32_t tid)
{
	fprintf(out, ",\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u", type, pid, tid);
	put_text(out, "name", name);
}

static void open_slice(FILE *out, const struct span *span, const char *category, const char *name,
		       uint64_t begin, uint64_t length)
{
	open_event(out, 'X', name, span->pid, track_of(span));
	put_text(out, "cat", category);
	put_microseconds(out, "ts", begin);
	put_microseconds(out, "dur", length);
}

static void put_name(FILE *out, const char *what, uint32_t pid, uint32_t tid, const char *name)
{
	open_event(out, 'M', what, pid, tid);
	fputs(",\"args\":{\"name\":", out);
	put_json_string(out, name);
	fputs("}}", out);
}

/* The first event is there for the others' commas to follow. */
void json_begin(FILE *out)
{
	fputs("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n"
	      "{\"ph\":\"M\",\"pid\":0,\"tid\":0,\"name\":\"process_sort_index\","
	      "\"args\":{\"sort_index\":0}}",
	      out);
}

void json_introduce(FILE *out, const struct span *span)
{
	put_name(out, "process_name", span->pid, span->pid, span->comm);
	put_name(out, "thread_name", span->pid, span->pid + TRACK_PAUSES, "GC pauses");
	put_name(out, "thread_name", span->pid, span->pid + TRACK_CONCURRENT, "GC cycles");
}

static void put_pause_arguments(FILE *out, const struct pause *pause)
{
	put_text(out, "collector", collector_of(pause));
	put_text(out, "cause", pause->cause);
	if (pause->stopped)
		put_microseconds(out, "stop_us", pause->stopped - pause->span.begin);
	if (pause->last_tid) {
		put_count(out, "last_thread", pause->last_tid);
		put_text(out, "last_thread_name", pause->last_comm);
	}
	put_count(out, "threads", pause->threads);
	put_microseconds(out, "off_cpu_us", pause->costs.off_cpu);
	put_microseconds(out, "cpu_wait_us", pause->costs.cpu_wait);
	put_count(out, "minor_faults", pause->costs.minor_faults);
	put_count(out, "major_faults", pause->costs.major_faults);
	if (pause->capacity) {
		put_count(out, "used_before", pause->used_before);
		put_count(out, "used_after", pause->used_after);
		put_count(out, "capacity", pause->capacity);
	}
	if (pause->phases_omitted)
		put_count(out, "phases_omitted", pause->phases_omitted);
}

static void put_request_arguments(FILE *out, const struct request *request)
{
	for (size_t part = 0; part < PART_COUNT; part++)
		put_microseconds(out, part_names[part].key, request_part(request, part));
	put_count(out, "barrier_faults", request->barrier_faults);
}

static void put_occupancy(FILE *out, const struct pause *pause, uint64_t time, uint64_t used)
{
	open_event(out, 'C', "Heap", pause->span.pid, pause->span.pid);
	put_text(out, "cat", "heap");
	put_microseconds(out, "ts", time);
	fprintf(out, ",\"args\":{\"used\":%" PRIu64, used);
	put_count(out, "capacity", pause->capacity);
	fputs("}}", out);
}

void json_add(FILE *out, const struct span *span)
{
	const struct pause *pause = pause_of(span);

	open_slice(out, span, pause && pause->unfinished ? "unfinished" : categories[span->type],
		   name_of(span), span->begin, length_of(span));
	fprintf(out, ",\"args\":{\"thread\":%u", span->tid);
	put_text(out, "process", span->comm);
	put_text(out, "time", wall_time(span->begin).text);
	if (pause)
		put_pause_arguments(out, pause);
	else if (request_of(span))
		put_request_arguments(out, request_of(span));
	else if (span->type == RECORD_STALL)
		put_microseconds(out, "stall_us", own_length(span));
	fputs("}}", out);
	if (!pause)
		return;
	for (size_t i = 0; i < pause->phase_count; i++) {
		const struct phase *phase = &pause->phases[i];

		open_slice(out, span, "phase", phase->name, phase->begin,
			   phase_length(pause, phase));
		fprintf(out, ",\"args\":{\"depth\":%llu}}", phase->depth);
	}
	if (pause->capacity) {
		put_occupancy(out, pause, span->begin, pause->used_before);
		put_occupancy(out, pause, span->end, pause->used_after);
	}
}

static void put_lengths(FILE *out, const char *count_key, const struct distribution *lengths)
{
	fprintf(out, "\"%s\":%" PRIu64, count_key, lengths->tally.count);
	put_microseconds(out, "total_us", lengths->tally.total);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++) {
		char key[16];

		snprintf(key, sizeof(key), "%s_us", percentiles[i].name);
		put_microseconds(out, key,
				 distribution_percentile(lengths, percentiles[i].per_mille));
	}
}

static void put_distribution(FILE *out, const struct distribution *pauses)
{
	const char *comma = "";

	put_lengths(out, "pauses", pauses);
	fputs(",\"histogram\":[", out);
	for (size_t bar = 0; bar < BAR_COUNT; bar++) {
		if (!pauses->bars[bar])
			continue;
		fprintf(out, "%s{\"count\":%" PRIu64, comma, pauses->bars[bar]);
		put_count(out, "from_us", bar_start(bar) / MICROSECOND);
		put_count(out, "to_us", bar_start(bar + 1) / MICROSECOND);
		fputc('}', out);
		comma = ",";
	}
	fputc(']', out);
}

/* Leaves its object open. */
static void open_tally(FILE *out, const char *before, const struct tally *tally)
{
	fprintf(out, "%s{\"count\":%" PRIu64, before, tally->count);
	put_microseconds(out, "total_us", tally->total);
	put_microseconds(out, "max_us", tally->longest);
}

static void put_requests(FILE *out, const struct requests *requests)
{
	fputs(",\"requests\":{", out);
	put_lengths(out, "count", &requests->lengths);
	put_count(out, "slow", requests->slow_count);
	fputs(",\"names\":[", out);
	for (size_t i = 0; i < requests->kind_count; i++) {
		const struct request_kind *kind = &requests->kinds[i];

		open_tally(out, i ? "," : "", &kind->tally);
		put_text(out, "name", kind->name);
		put_count(out, "slow", kind->slow_count);
		for (size_t part = 0; part < PART_COUNT; part++)
			put_microseconds(out, part_names[part].key, kind->slow_parts[part]);
		fputc('}', out);
	}
	fputs("]}", out);
}

static void put_account(FILE *out, const struct account *account)
{
	const struct window *windows = account->utilisation.windows;

	fputc('{', out);
	put_distribution(out, &account->pauses);
	put_count(out, "pid", account->latest.pid);
	put_text(out, "name", account->latest.comm);
	put_text(out, "collector", collector_of(&account->longest));
	put_microseconds(out, "watched_us", account->until - account->since);
	open_tally(out, ",\"stalls\":", &account->stalls);
	open_tally(out, "},\"barrier_waits\":", &account->barrier_waits);
	fputc('}', out);
	if (account->requests)
		put_requests(out, account->requests);
	fputs(",\"mmu\":[", out);
	for (size_t i = 0; i < WINDOW_COUNT && window_applies(account, &windows[i]); i++)
		fprintf(out, "%s{\"window_us\":%" PRIu64 ",\"utilisation\":%.4f}", i ? "," : "",
			windows[i].width / MICROSECOND, window_utilisation(&windows[i]));
	fputs("]}", out);
}

static void put_blind_spots(FILE *out, unsigned int spots)
{
	const char *comma = "";

	fputs(",\"not_seen\":[", out);
	for (enum blind_spot spot = 0; spot < BLIND_SPOT_COUNT; spot++) {
		if (!(spots & 1 << spot))
			continue;
		fputs(comma, out);
		put_json_string(out, blind_spot_names[spot]);
		comma = ",";
	}
	fputc(']', out);
}

void json_end(FILE *out, const struct summary *summary)
{
	fputs("\n],\"summary\":{", out);
	put_distribution(out, &summary->pauses);
	put_text(out, "time", wall_time(summary->begin).text);
	put_microseconds(out, "ts", summary->begin);
	put_microseconds(out, "dur", summary->end - summary->begin);
	put_count(out, "lost_events", summary->lost);
	put_count(out, "missed_pauses", summary->missed);
	put_count(out, "unlisted_processes", summary->unlisted);
	put_microseconds(out, "slow_us", summary->slow_length);
	put_count(out, "unended_requests", summary->unended_requests);
	put_count(out, "unbegun_requests", summary->unbegun_requests);
	put_blind_spots(out, summary->blind_spots);
	fputs(",\"processes\":[", out);
	for (size_t i = 0; i < summary->account_count; i++) {
		fputs(i ? ",\n" : "\n", out);
		put_account(out, summary->accounts[i]);
	}
	fputs("]}}\n", out);
}
