// SPDX-License-Identifier: MIT
#include "libgc/findings.h"
#include "heap/cell_layout.h"
#include "libgc/internal.h"
#include "os/array.h"
#include "os/peek.h"
#include "trace/cell_tracer.h"

#include <limits.h>
#include <string.h>

enum {
	MOST_LISTED = 1000, /* in a report: a program that never frees leaks all that it makes */
	DESCRIPTION_SIZE = 40, /* GC_TYPE_DESCR_LEN */
};

struct findings {
	ARRAY_OF(struct finding) listed;
	size_t count;
};

bool aborts_on_findings, checks_freed_objects;

static struct findings leaks, overwrites; /* under the heap lock */
static GC_describe_type_fn describers[CELL_KINDS];
static bool has_reported;

EXPORT void GC_register_describe_type_fn(int kind, GC_describe_type_fn describe)
{
	check_kind(kind);
	WRITE_ONCE(describers[kind], describe);
}

struct finding examine(struct range cell)
{
	struct finding finding = { cell, cell_page_of(cell.start)->kind,
				   .state = guard_state(cell) };

	if (finding.state != UNGUARDED) {
		finding.header = *(struct debug_header *)heap_memory(cell.start);
		finding.overwritten = guards_find_overwrite(cell);
	}
	return finding;
}

void each_traced_cell(bool only_young, void (*visit)(struct range cell, void *unused))
{
	each_old_cell(only_young ? cells.closed_pages : NULL, visit, NULL);
}

/* One that there is no memory to list is still counted. */
static void note(struct findings *findings, struct range cell)
{
	if (findings->count++ < MOST_LISTED)
		(void)array_append(findings->listed, examine(cell));
}

void note_leak(struct range cell)
{
	note(&leaks, cell);
}

void keep_leaks_to_describe(void)
{
	for (size_t i = 0; i < leaks.listed.count; i++) {
		struct finding *leak = &leaks.listed.items[i];

		leak->describe = leak->state == GUARDED ? READ_ONCE(describers[leak->kind]) : NULL;
		if (leak->describe)
			cell_keep(leak->cell.start);
	}
	if (leaks.listed.count)
		cell_trace();
}

static void note_if_overwritten(struct range cell, void *unused)
{
	bool is_dead = cell_is_unreached(cell.start);

	(void)unused;
	if (is_dead && !checks_freed_objects)
		return;

	enum guard_state state = guard_state(cell);
	bool is_checked =
		state == GUARDED_AND_FREED ? checks_freed_objects : state == GUARDED && !is_dead;

	if (is_checked && guards_find_overwrite(cell))
		note(&overwrites, cell);
}

void note_overwrites(bool only_young)
{
	if (has_guards)
		each_traced_cell(only_young, note_if_overwritten);
}

/* The pointer may be overwritten too, or lead into a library that has been unloaded. */
static const char *file_of(const struct finding *finding, char name[PATH_MAX])
{
	name[os_peek(name, (uintptr_t)finding->header.file, PATH_MAX - 1)] = '\0';
	return *name ? name : "<unreadable>";
}

void report_overwrite(const char *introduction, const struct finding *finding)
{
	const struct debug_header *header = &finding->header;
	void *place = (void *)finding->overwritten, *object = body_of(finding->cell.start);
	char name[PATH_MAX];

	if (finding->state == UNGUARDED || header->size > guarded_capacity(finding->cell))
		GC_err_printf("%s %p in or near object at %p(<smashed>, appr. sz= %zu)\n",
			      introduction, place, object, guarded_capacity(finding->cell));
	else
		GC_err_printf("%s %p in or near object at %p (%s:%d, sz= %zu)\n", introduction,
			      place, object, file_of(finding, name), (int)header->line,
			      header->size);
	WRITE_ONCE(has_reported, true);
}

static const char *type_of(const struct finding *leak, char *text, size_t size)
{
	static const char *const own[] = { "PTRFREE", "NORMAL" };

	if (leak->describe) {
		memset(text, 0, size);
		leak->describe(body_of(leak->cell.start), text);
	} else if (leak->kind < ARRAY_SIZE(own)) {
		return own[leak->kind];
	} else {
		snprintf(text, size, "kind= %u, descr= 0x%lx", leak->kind,
			 kind_descriptor(&cells.kinds[leak->kind], range_size(leak->cell)));
	}
	return text;
}

static void report_leak(const struct finding *leak)
{
	char name[PATH_MAX], type[DESCRIPTION_SIZE + 1];

	if (leak->state == UNGUARDED)
		GC_err_printf("object at %p of appr. %zu bytes (%s)\n", (void *)leak->cell.start,
			      range_size(leak->cell),
			      cells.kinds[leak->kind].scan == SCAN_NONE ? "atomic" : "composite");
	else
		GC_err_printf("%p (%s:%d, sz= %zu, %s)\n", body_of(leak->cell.start),
			      file_of(leak, name), (int)leak->header.line, leak->header.size,
			      type_of(leak, type, sizeof(type)));
}

static void report_listed_overwrite(const struct finding *finding)
{
	report_overwrite("", finding);
}

static void report_list(struct findings *findings, const char *heading,
			void (*report)(const struct finding *finding))
{
	if (!findings->count)
		return;
	GC_err_printf(heading, findings->count);
	for (size_t i = 0; i < findings->listed.count; i++)
		report(&findings->listed.items[i]);
	if (findings->count > findings->listed.count)
		GC_err_printf("... and %zu more\n", findings->count - findings->listed.count);
	findings->count = findings->listed.count = 0;
	WRITE_ONCE(has_reported, true);
}

void report_findings(void)
{
	report_list(&overwrites, "GC_check_heap_block: found %zu smashed heap objects:\n",
		    report_listed_overwrite);
	report_list(&leaks, "Found %zu leaked objects:\n", report_leak);
	if (aborts_on_findings && READ_ONCE(has_reported))
		abort_client("Leaked or smashed objects encountered");
}
