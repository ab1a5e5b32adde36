// SPDX-License-Identifier: MIT
#include "os/remap.h"

#include "os/os.h"
#include "os/proc.h"
#include "os/system_call.h"

#include <string.h>
#include <sys/mman.h>

struct pieces {
	struct range whole; /* what is to be kept */
	struct mapping last; /* of those that were found alike */
	uintptr_t target, moved_end;
	size_t growth;
	int flags;
	bool has_begun;
};

long os_mremap(const struct remap *request)
{
	return os_system_call(SYS_mremap, (long)request->start, (long)request->size,
			      (long)request->new_size, request->flags, (long)request->target, 0);
}

static bool continues(const struct mapping *mapping, const struct mapping *last)
{
	return mapping->range.start <= last->range.end && mapping->is_shared == last->is_shared &&
	       mapping->has_file == last->has_file && mapping->protection == last->protection;
}

static bool find_last(const struct mapping *mapping, void *argument)
{
	struct pieces *pieces = argument;

	if (mapping->range.end <= pieces->whole.start)
		return true;
	if (pieces->last.range.end ? !continues(mapping, &pieces->last) :
				     mapping->range.start > pieces->whole.start)
		return false;
	pieces->last = *mapping;
	return mapping->range.end < pieces->whole.end;
}

static bool move(const struct pieces *pieces, struct range piece, size_t growth)
{
	return os_mremap(&(struct remap){ piece.start, range_size(piece),
					  range_size(piece) + growth, pieces->flags | MREMAP_FIXED,
					  pieces->target + (piece.start - pieces->whole.start) }) !=
	       -1;
}

/* The last piece goes first, since only that one needs more memory. */
static bool move_next(const struct mapping *mapping, void *argument)
{
	struct pieces *pieces = argument;
	const struct range last = { pieces->last.range.start, pieces->whole.end };
	const struct range piece = { pieces->moved_end, min_size(mapping->range.end, last.start) };

	if (!pieces->has_begun && !(pieces->has_begun = move(pieces, last, pieces->growth)))
		return false;
	if (piece.start < piece.end) {
		if (!move(pieces, piece, 0))
			return false;
		pieces->moved_end = piece.end;
	}
	return pieces->moved_end < last.start;
}

/* mremap fails a few mappings short of the process's limit, where mmap still works. */
static bool copy(const struct pieces *pieces, struct range rest)
{
	const int protection = pieces->last.protection;
	const size_t size = range_size(rest);
	void *from = (void *)rest.start;
	void *to = (void *)(pieces->target + (rest.start - pieces->whole.start));

	if (pieces->last.is_shared || !(protection & PROT_READ) ||
	    mmap(to, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0) != to)
		return false;
	memcpy(to, from, size);
	if (pieces->flags & MREMAP_DONTUNMAP || munmap(from, size) != 0)
		madvise(from, size, MADV_DONTNEED);
	return mprotect(to, size, protection) == 0;
}

/* Once a piece has moved there is no way back: another thread may have mapped its place. */
static bool move_all(struct pieces *pieces)
{
	os_each_mapping(move_next, pieces);

	const struct range rest = { pieces->moved_end, pieces->last.range.start };

	if (pieces->has_begun && range_size(rest) && !copy(pieces, rest))
		fatal("mremap could move only a part of the memory at %#lx", pieces->whole.start);
	return pieces->has_begun;
}

static bool grow_in_place(const struct pieces *pieces)
{
	const size_t size = pieces->whole.end - pieces->last.range.start;

	return os_mremap(&(struct remap){ .start = pieces->last.range.start,
					  .size = size,
					  .new_size = size + pieces->growth }) != -1;
}

/* Whether the kernel would look at the mappings. It checks the other flags for the last piece. */
static bool needs_one_mapping(const struct remap *request, size_t size, size_t new_size)
{
	if (request->start % OS_PAGE_SIZE || !new_size || max_size(size, new_size) > ADDRESS_MASK)
		return false;
	if (!(request->flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)))
		return new_size > size && !(request->flags & ~MREMAP_MAYMOVE);
	if (request->flags & MREMAP_DONTUNMAP && new_size != size)
		return false;
	return !(request->flags & MREMAP_FIXED) || request->target >= request->start + size ||
	       request->target + new_size <= request->start;
}

static long move_anywhere(struct pieces *pieces, size_t size)
{
	void *room =
		mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	pieces->target = (uintptr_t)room;
	if (room == MAP_FAILED || move_all(pieces))
		return (long)room;
	munmap(room, size);
	return -1;
}

long os_mremap_pieces(const struct remap *request)
{
	const size_t size = align_up(request->size, OS_PAGE_SIZE);
	const size_t new_size = align_up(request->new_size, OS_PAGE_SIZE);
	struct pieces pieces = { .whole = { request->start,
					    request->start + min_size(size, new_size) },
				 .target = request->target,
				 .moved_end = request->start,
				 .growth = left_of(new_size, size),
				 .flags = request->flags };

	if (needs_one_mapping(request, size, new_size))
		os_each_mapping(find_last, &pieces);
	if (pieces.last.range.start <= pieces.whole.start ||
	    pieces.last.range.end < pieces.whole.end)
		return os_mremap(request);
	if (request->flags & MREMAP_FIXED) {
		if (!move_all(&pieces))
			return -1;
		if (size > new_size)
			munmap((void *)pieces.whole.end, size - new_size);
		return (long)request->target;
	}
	if (pieces.growth && grow_in_place(&pieces))
		return (long)request->start;
	return request->flags & MREMAP_MAYMOVE ? move_anywhere(&pieces, new_size) : -1;
}
