// SPDX-License-Identifier: MIT
#include "os/rebind.h"
#include "os/os.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

#define IS_IMPORT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)

static struct rebinding *offered;
static bool is_started, is_used;

/* The loader's list is only added to at its end, until something is removed. Under its lock. */
static struct {
	size_t objects;
	unsigned long long removals;
} done;

void rebind_offer(struct rebinding *rebinding)
{
	rebinding->next = offered;
	offered = rebinding;
}

bool rebind_is_used(void)
{
	return load_acquire(is_used);
}

static const ElfW(Dyn) * dynamic_section(const struct dl_phdr_info *object)
{
	return (const ElfW(Dyn) *)loader_segment(object, PT_DYNAMIC, 0).start;
}

static uintptr_t dynamic_value(const struct dl_phdr_info *object, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = dynamic_section(object); entry && entry->d_tag != DT_NULL;
	     entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* The loader relocates these only where it can write to them. */
static const void *dynamic_table(const struct dl_phdr_info *object, ElfW(Sxword) tag)
{
	uintptr_t address = dynamic_value(object, tag);

	return (const void *)(loader_segment_at(object, address, 0).end ?
				      address :
				      object->dlpi_addr + address);
}

/* Other threads may be calling through it. */
static void patch(struct range constants, void **import, void *value)
{
	void *page = (void *)align_down((uintptr_t)import, OS_PAGE_SIZE);

	if (!range_contains(constants, (uintptr_t)import)) {
		store_release(*import, value);
	} else if (mprotect(page, OS_PAGE_SIZE, PROT_READ | PROT_WRITE) == 0) {
		store_release(*import, value);
		mprotect(page, OS_PAGE_SIZE, PROT_READ);
	}
}

static void rebind_import(const struct dl_phdr_info *object, const char *name, void **import)
{
	for (const struct rebinding *rebinding = offered; rebinding; rebinding = rebinding->next) {
		if (!rebinding->is_wanted || strcmp(name, rebinding->name) != 0)
			continue;

		void *bound = READ_ONCE(*import);
		bool is_lazy = loader_segment_at(object, (uintptr_t)bound, 0).end;

		if (bound && bound != rebinding->to &&
		    (is_lazy || bound == rebinding->from || !rebinding->from))
			patch(loader_constants(object), import, rebinding->to);
	}
}

static void rebind_table(const struct dl_phdr_info *object, ElfW(Sxword) table, ElfW(Sxword) size)
{
	const ElfW(Rela) *entries = dynamic_table(object, table);
	const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
	const char *names = dynamic_table(object, DT_STRTAB);
	size_t count = dynamic_value(object, size) / sizeof(*entries);

	for (const ElfW(Rela) *entry = entries; entry < entries + count; entry++) {
		const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(entry->r_info)];

		if (IS_IMPORT(ELF64_R_TYPE(entry->r_info)) && symbol->st_shndx == SHN_UNDEF)
			rebind_import(object, names + symbol->st_name,
				      (void **)(object->dlpi_addr + entry->r_offset));
	}
}

bool rebind_look_up(const struct dl_phdr_info *object, const char *name, void **definition)
{
	enum { BUCKET_COUNT, FIRST_SYMBOL, FILTER_WORDS, HEADER_SIZE = 4 };
	uint32_t hash = 5381;

	*definition = NULL;
	if (!dynamic_value(object, DT_GNU_HASH))
		return !dynamic_section(object);

	const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
	const char *names = dynamic_table(object, DT_STRTAB);
	const uint32_t *header = dynamic_table(object, DT_GNU_HASH);
	const uint32_t *buckets =
		header + HEADER_SIZE + header[FILTER_WORDS] * (sizeof(ElfW(Addr)) / sizeof(hash));
	const uint32_t *chains = buckets + header[BUCKET_COUNT];

	for (const char *at = name; *at; at++)
		hash = hash * 33 + (uint8_t)*at;
	for (uint32_t i = header[BUCKET_COUNT] ? buckets[hash % header[BUCKET_COUNT]] : 0; i;
	     i = chains[i - header[FIRST_SYMBOL]] & 1 ? 0 : i + 1)
		if (symbols[i].st_shndx != SHN_UNDEF &&
		    strcmp(names + symbols[i].st_name, name) == 0)
			*definition = (void *)(object->dlpi_addr + symbols[i].st_value);
	return true;
}

static int rebind_if_new(struct dl_phdr_info *object, size_t size, void *data)
{
	size_t *index = data;

	(void)size;
	if (object->dlpi_subs != done.removals) {
		done.removals = object->dlpi_subs;
		done.objects = 0;
	}
	if ((*index)++ < done.objects)
		return 0;
	/* A dlopen is still relocating it. */
	if (dynamic_section(object) && !loader_map_at(dynamic_section(object)))
		return 1;
	rebind_table(object, DT_JMPREL, DT_PLTRELSZ);
	rebind_table(object, DT_RELA, DT_RELASZ);
	done.objects++;
	return 0;
}

void rebind_refresh(void)
{
	if (load_acquire(is_started))
		dl_iterate_phdr(rebind_if_new, &(size_t){ 0 });
}

/* A definition of the program's, or another interposer, keeps its place. */
static bool is_wanted(struct rebinding *rebinding, void *program, void *self)
{
	rebinding->from = dlsym(program, rebinding->name);

	const struct link_map *owner = loader_map_at(rebinding->from);

	/* The program's may also be a stub, which calls through its own table of imports. */
	if (owner && !owner->l_name[0])
		return false;
	if (rebinding->is_private)
		return owner;
	rebinding->to = dlsym(self, rebinding->name);
	if (rebinding->from == rebinding->to ||
	    loader_map_at(rebinding->to) != loader_map_at(&offered))
		return false;
	return !owner || os_is_in_libc((uintptr_t)rebinding->from) ||
	       owner == loader_map_at(dlsym(program, "__cxa_begin_catch"));
}

void rebind_init(void)
{
	void *program = dlopen(NULL, RTLD_LAZY), *self = loader_open_at(&offered);
	bool is_needed = false;

	if (is_started || !self)
		return;
	for (struct rebinding *rebinding = offered; rebinding; rebinding = rebinding->next) {
		rebinding->is_wanted = is_wanted(rebinding, program, self);
		is_needed |= rebinding->is_wanted;
		if (rebinding->is_wanted && !rebinding->is_private)
			store_release(is_used, true);
	}
	(void)dlerror();
	store_release(is_started, is_needed);
	rebind_refresh();
}
