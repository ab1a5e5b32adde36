// SPDX-License-Identifier: MIT
#include "os/rebind.h"

#include "os/loader.h"
#include "os/os.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __x86_64__
#define IS_IMPORT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)
#else
#define IS_IMPORT(type) false
#endif

static struct rebinding *offered;
static bool is_started, is_used;

/* The loader's list is only added to at its end, until something is removed. Under its lock. */
static struct {
	size_t objects;
	unsigned long long removals;
} done;

struct object {
	uintptr_t base;
	struct range extent, constants;
	const ElfW(Dyn) * dynamic;
};

void rebind_offer(struct rebinding *rebinding)
{
	rebinding->next = offered;
	offered = rebinding;
}

bool rebind_is_used(void)
{
	return load_acquire(is_used);
}

static uintptr_t dynamic_value(const struct object *object, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = object->dynamic; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* The loader relocates these only where it can write to them. */
static const void *dynamic_table(const struct object *object, ElfW(Sxword) tag)
{
	uintptr_t address = dynamic_value(object, tag);

	return (const void *)(range_contains(object->extent, address) ? address :
									object->base + address);
}

static void write_slot(const struct object *object, void **slot, void *value)
{
	void *page = (void *)align_down((uintptr_t)slot, OS_PAGE_SIZE);

	if (!range_contains(object->constants, (uintptr_t)slot)) {
		store_release(*slot, value);
	} else if (mprotect(page, OS_PAGE_SIZE, PROT_READ | PROT_WRITE) == 0) {
		store_release(*slot, value);
		mprotect(page, OS_PAGE_SIZE, PROT_READ);
	}
}

static void rebind_import(const struct object *object, const char *name, void **slot)
{
	for (const struct rebinding *rebinding = offered; rebinding; rebinding = rebinding->next) {
		if (!rebinding->is_wanted || strcmp(name, rebinding->name) != 0)
			continue;

		void *bound = READ_ONCE(*slot);
		bool is_lazy = range_contains(object->extent, (uintptr_t)bound);

		if (bound && bound != rebinding->to &&
		    (is_lazy || bound == rebinding->from || !rebinding->from))
			write_slot(object, slot, rebinding->to);
	}
}

static void rebind_table(const struct object *object, ElfW(Sxword) table, ElfW(Sxword) size)
{
	const ElfW(Rela) *entries = dynamic_table(object, table);
	const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
	const char *names = dynamic_table(object, DT_STRTAB);
	size_t count = dynamic_value(object, size) / sizeof(*entries);

	for (const ElfW(Rela) *entry = entries; entry < entries + count; entry++) {
		const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(entry->r_info)];

		if (IS_IMPORT(ELF64_R_TYPE(entry->r_info)) && symbol->st_shndx == SHN_UNDEF)
			rebind_import(object, names + symbol->st_name,
				      (void **)(object->base + entry->r_offset));
	}
}

static struct object object_of(const struct dl_phdr_info *info)
{
	struct object object = { .base = info->dlpi_addr };

	for (const ElfW(Phdr) *header = info->dlpi_phdr;
	     header < info->dlpi_phdr + info->dlpi_phnum; header++) {
		uintptr_t start = object.base + header->p_vaddr, end = start + header->p_memsz;

		if (header->p_type == PT_LOAD)
			object.extent =
				(struct range){ object.extent.end ? object.extent.start : start,
						end };
		if (header->p_type == PT_DYNAMIC)
			object.dynamic = (const ElfW(Dyn) *)start;
		if (header->p_type == PT_GNU_RELRO)
			object.constants = (struct range){ align_down(start, OS_PAGE_SIZE),
							   align_down(end, OS_PAGE_SIZE) };
	}
	return object;
}

bool rebind_look_up(const struct dl_phdr_info *info, const char *name, void **definition)
{
	enum { BUCKET_COUNT, FIRST_SYMBOL, FILTER_WORDS, HEADER_SIZE = 4 };
	const struct object object = object_of(info);
	uint32_t hash = 5381;

	*definition = NULL;
	if (!object.dynamic || !dynamic_value(&object, DT_GNU_HASH))
		return !object.dynamic;

	const ElfW(Sym) *symbols = dynamic_table(&object, DT_SYMTAB);
	const char *names = dynamic_table(&object, DT_STRTAB);
	const uint32_t *header = dynamic_table(&object, DT_GNU_HASH);
	const uint32_t *buckets =
		header + HEADER_SIZE + header[FILTER_WORDS] * (sizeof(ElfW(Addr)) / sizeof(hash));
	const uint32_t *chains = buckets + header[BUCKET_COUNT];

	for (const char *at = name; *at; at++)
		hash = hash * 33 + (uint8_t)*at;
	for (uint32_t i = header[BUCKET_COUNT] ? buckets[hash % header[BUCKET_COUNT]] : 0; i;
	     i = chains[i - header[FIRST_SYMBOL]] & 1 ? 0 : i + 1)
		if (symbols[i].st_shndx != SHN_UNDEF &&
		    strcmp(names + symbols[i].st_name, name) == 0)
			*definition = (void *)(object.base + symbols[i].st_value);
	return true;
}

/* Returns false if a dlopen is still relocating it. */
static bool rebind_object(const struct dl_phdr_info *info)
{
	const struct object object = object_of(info);
	struct dl_find_object found;

	if (!object.dynamic)
		return true;
	if (_dl_find_object((void *)object.dynamic, &found) != 0)
		return false;
	rebind_table(&object, DT_JMPREL, DT_PLTRELSZ);
	rebind_table(&object, DT_RELA, DT_RELASZ);
	return true;
}

static int rebind_if_new(struct dl_phdr_info *info, size_t size, void *data)
{
	size_t *index = data;

	(void)size;
	if (info->dlpi_subs != done.removals) {
		done.removals = info->dlpi_subs;
		done.objects = 0;
	}
	if ((*index)++ < done.objects)
		return 0;
	if (!rebind_object(info))
		return 1;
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
