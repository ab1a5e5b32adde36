// SPDX-License-Identifier: MIT
/*
 * Takes back the memory of C++ containers. A container says when it is done with a block, and the
 * next one is mostly of the same size. So using it again at once spares most collections.
 *
 * Only a small cell is taken, since that changes no table of the heap and so cannot race with a
 * sweep: it goes to the thread's cache, and is garbage if it is still there at the next pause.
 */
#include "api/objects.h"
#include "space/cells/cache.h"
#include "weak/samples.h"

void pgc_recycle(void *inside)
{
	const uintptr_t address = (uintptr_t)inside;

	if (cursors_are_hidden() || object_model->can_move)
		return;
	/* A dead cell would be handed out twice: from here, and after its sweep. */
	if (unlikely(!cell_exists(address)))
		fatal("a container gives back %p, which is no live object: pgc::allocator needs the container to lie in a root or an object, and pgc::root_allocator does not",
		      inside);
	if (bin_is_large(cell_page_of(address)->bin))
		return;

	const struct range cell = cell_around(address);

	samples_remove(cell.start);
	cell_free(cell);
}
