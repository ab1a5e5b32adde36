// SPDX-License-Identifier: MIT
#include "links.h"

#include "pagegc_probes.h"
#include "program.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define QUOTE(word) #word
#define QUOTE_EXPANDED(word) QUOTE(word)
#define PAGEGC QUOTE_EXPANDED(PAGEGC_PROVIDER)
/* JDK 21 to 23 have two ZGCs, and the older one's classes start with X. */
#define ZGC_STALL(letter) \
	"_ZN14" letter "PageAllocator16alloc_page_stallEP15" letter "PageAllocation"

/*
 * A probe that `shows` a feature is looked for only in files that have what it `needs`. Probes are
 * attached in this order and detached in reverse, so nothing is seen to begin without its end.
 */
static const struct probe {
	enum feature shows, needs;
	const char *provider, *name; /* without a provider, the name is a function's */
	const char *handler; /* of a function */
} probes[LINK_COUNT] = {
	{ HAS_PAGEGC, 0, PAGEGC, "event", NULL },
	{ HAS_REQUESTS, 0, PAGEGC, "request_end", NULL },
	{ HAS_REQUESTS, 0, PAGEGC, "request_begin", NULL },
	{ HAS_HOTSPOT, 0, "hs_private", "safepoint__end", NULL },
	{ HAS_HOTSPOT, HAS_HOTSPOT, "hotspot", "mem__pool__gc__end", NULL },
	{ HAS_HOTSPOT, HAS_HOTSPOT, "hotspot", "mem__pool__gc__begin", NULL },
	{ HAS_HOTSPOT, HAS_HOTSPOT, "hotspot", "vmops__begin", NULL },
	{ HAS_HOTSPOT, HAS_HOTSPOT, "hs_private", "safepoint__begin", NULL },
	{ HAS_ZGC_STALLS, HAS_HOTSPOT, NULL, ZGC_STALL("Z"), "on_zgc_stall_end" },
	{ HAS_ZGC_STALLS, HAS_ZGC_STALLS, NULL, ZGC_STALL("Z"), "on_zgc_stall_begin" },
	{ HAS_ZGC_STALLS, HAS_ZGC_STALLS, NULL, ZGC_STALL("X"), "on_zgc_stall_end" },
	{ HAS_ZGC_STALLS, HAS_ZGC_STALLS, NULL, ZGC_STALL("X"), "on_zgc_stall_begin" },
};

static struct bpf_link *attach_function(const struct probe *probe, const char *path, pid_t thread)
{
	struct bpf_program *handler = program_named(probe->handler);
	LIBBPF_OPTS(bpf_uprobe_opts, options, .func_name = probe->name,
		    .retprobe = !strcmp(bpf_program__section_name(handler), "uretprobe"));

	return bpf_program__attach_uprobe_opts(handler, thread, path, 0, &options);
}

static struct bpf_link *attach_probe(const struct probe *probe, int file, pid_t thread)
{
	char handler[64], path[32];

	/* The file's own name may be gone, or mean something only in a container. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	if (!probe->provider)
		return attach_function(probe, path, thread);
	snprintf(handler, sizeof(handler), "%s_%s", probe->provider, probe->name);
	return bpf_program__attach_usdt(program_named(handler), thread, path, probe->provider,
					probe->name, NULL);
}

/* The last two are libbpf's old and new words for a file that is no ELF file of this machine. */
static bool lacks_probe(int error)
{
	return error == ENOENT || error == EBADF || error == LIBBPF_ERRNO__FORMAT;
}

int links_attach(struct links *links, int file, pid_t thread)
{
	for (size_t i = 0; i < LINK_COUNT; i++) {
		const struct probe *probe = &probes[i];

		if (probe->needs & ~links->features)
			continue;
		if (!links->links[i])
			links->links[i] = attach_probe(probe, file, thread);
		if (links->links[i])
			links->features |= probe->shows;
		else if (!lacks_probe(errno))
			return -1;
	}
	errno = ENOENT;
	return links->features ? 0 : -1;
}

bool links_detach_one(struct links *links)
{
	for (size_t i = LINK_COUNT; i--;) {
		if (!links->links[i])
			continue;
		bpf_link__destroy(links->links[i]);
		links->links[i] = NULL;
		return true;
	}
	return false;
}
