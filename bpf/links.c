// SPDX-License-Identifier: MIT
#include "links.h"

#include "pagegc_probes.h"
#include "program.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>

#define QUOTE(word) #word
#define QUOTE_EXPANDED(word) QUOTE(word)

/*
 * A file that lacks a probe that `identifies` its runtime has none of that runtime's. Probes are
 * attached in this order and detached in reverse, so no pause is seen to begin without its end.
 */
static const struct probe {
	enum runtime runtime;
	bool identifies;
	const char *provider, *name;
} probes[LINK_COUNT] = {
	{ RUNTIME_PAGEGC, true, QUOTE_EXPANDED(PAGEGC_PROVIDER), "event" },
	{ RUNTIME_HOTSPOT, true, "hs_private", "safepoint__end" },
	{ RUNTIME_HOTSPOT, false, "hotspot", "mem__pool__gc__end" },
	{ RUNTIME_HOTSPOT, false, "hotspot", "mem__pool__gc__begin" },
	{ RUNTIME_HOTSPOT, false, "hotspot", "vmops__begin" },
	{ RUNTIME_HOTSPOT, false, "hs_private", "safepoint__begin" },
};

static struct bpf_link *attach_probe(const struct probe *probe, int file, pid_t thread)
{
	char handler[64], path[32];

	snprintf(handler, sizeof(handler), "%s_%s", probe->provider, probe->name);
	/* The file's own name may be gone, or mean something only in a container. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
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
	unsigned int runtimes = 0;

	for (size_t i = 0; i < LINK_COUNT; i++) {
		const struct probe *probe = &probes[i];

		if (!probe->identifies && !(runtimes & 1 << probe->runtime))
			continue;
		if (!links->links[i])
			links->links[i] = attach_probe(probe, file, thread);
		if (links->links[i])
			runtimes |= 1 << probe->runtime;
		else if (!lacks_probe(errno))
			return -1;
	}
	errno = ENOENT;
	return runtimes ? 0 : -1;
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
