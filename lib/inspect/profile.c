// SPDX-License-Identifier: MIT
#include "inspect/profile.h"
#include "inspect/labels.h"
#include "inspect/mark.h"
#include "inspect/output.h"
#include "os/loader.h"
#include "space/sampler.h"
#include "thread/world.h"
#include "weak/samples.h"

/* A sample's note is its site, and above that its size. */
enum { SIZE_SHIFT = 16 };

_Static_assert(MAX_SITES <= 1 << SIZE_SHIFT, "a note has room for a site");

/* Under the heap lock. */
static struct {
	struct sites *sites; /* NULL while the sampler is off */
	uint64_t began_ns, unfollowed;
} profile;

int profile_start(size_t interval)
{
	profile = (typeof(profile)){ os_map(sizeof(struct sites)), .began_ns = os_now_ns() };
	if (!profile.sites)
		return fail(ENOMEM, "no memory for the profile's stacks");
	os_avoid_huge_pages(profile.sites, sizeof(struct sites));
	WRITE_ONCE(sample_interval, interval);
	return 0;
}

void profile_stop(void)
{
	WRITE_ONCE(sample_interval, 0);
	samples_clear();
	os_unmap(profile.sites, sizeof(struct sites));
	profile.sites = NULL;
}

static void count(struct estimate *estimate, size_t size)
{
	double objects = sampler_weight(size, sample_interval);

	estimate->objects += objects;
	estimate->bytes += objects * (double)size;
}

/* The new object is in the frames above this one. */
static no_inline void lock(void)
{
	world_leave_frames((uintptr_t)__builtin_dwarf_cfa());
	world_lock(false);
	world_leave_frames(0);
}

void profile_record(uintptr_t object, uintptr_t callers_sp)
{
	KEEP_ERRNO;

	sampler.is_due = false;
	if (!object)
		return;
	lock();
	if (profile.sites) {
		size_t size = bytes_of(object);
		size_t site = sites_find(profile.sites, label_name(label_of(object)),
					 callers_sp ?: (uintptr_t)__builtin_dwarf_cfa());

		count(&profile.sites->all[site].total, size);
		profile.unfollowed += !samples_add(object, size << SIZE_SHIFT | site);
	}
	heap_unlock();
	loader_unlock();
}

void profile_resize(uintptr_t cell)
{
	if (!sampler_is_on())
		return;
	samples_remove(cell);
	sampler_pass_object(bytes_of(cell));
	if (sampler.is_due)
		profile_record(cell, 0);
}

/* Only a snapshot counts them, so they start at 0. */
static int count_live(void)
{
	const uint64_t *live = graph_mark();

	for (size_t i = 0; live && i < samples.list.count; i++) {
		struct weak_entry sample = samples.list.entries[i];

		if (sample.object && set_has(live, sample.object))
			count(&profile.sites->all[sample.note % MAX_SITES].live,
			      sample.note >> SIZE_SHIFT);
	}
	return live ? 0 : -1;
}

int profile_write(int fd, void *unused)
{
	struct sites *sites = profile.sites;
	struct profile_head head = { sample_interval, os_now_ns() - profile.began_ns,
				     profile.unfollowed, sites->file_count, sites->last + 1 };
	struct output output;

	(void)unused;
	sites_check_files(sites);
	if (count_live() || output_open(&output, fd))
		return -1;
	output_bytes(&output, &head, sizeof(head));
	output_bytes(&output, sites->files, head.file_count * sizeof(*sites->files));
	output_bytes(&output, sites->all, head.site_count * sizeof(*sites->all));
	return output_close(&output);
}
