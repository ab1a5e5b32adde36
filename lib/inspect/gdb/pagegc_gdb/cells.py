# SPDX-License-Identifier: MIT
"""Objects without headers: see lib/heap/cell_table.h and lib/space/cells/cache.h."""
from collections.abc import Callable, Iterator

from .heap import DEAD, MARKED, UNREACHED, Heap, Object
from .library import WORD, Library, Struct, read_number, read_text


def chain(first: int, following: Callable[[int], int]) -> Iterator[int]:
    """A list up to 0. It may be damaged, as by a store to a freed object."""
    seen = {0}
    while first not in seen:
        seen.add(first)
        yield first
        first = following(first)


class CellHeap(Heap):
    def __init__(self, library: Library) -> None:
        super().__init__(library)
        self.cells = library.struct("cells")
        self.page_size = 1 << library["OS_PAGE_SHIFT"]

    def find(self, address: int) -> Object | None:
        number = (address - self.base) // self.page_size
        page = self.library.element("cell_page", self.cells["pages"], number)
        size = page["granules"] * self.granule
        if not size or not self.bit(self.cells["used"], address):
            return None
        block = number - page["back"]
        index = (address - self.page_address(block)) // size
        cell = self.page_address(block) + index * size
        if page["inverse"] and self.is_cached(cell, block, page["bin"]):
            return None
        return Object(cell, size, self.name_of(page, block, index), *self.state_of(cell, page))

    def page_address(self, number: int) -> int:
        return self.base + number * self.page_size

    def block(self, number: int) -> Struct:
        return self.library.element("cell_block", self.cells["blocks"], number)

    def kind_of(self, page: Struct) -> Struct:
        return self.library.element("cell_kind", self.cells.field("kinds").value, page["kind"])

    def name_of(self, page: Struct, block: int, index: int) -> str:
        if names := self.library.variables.get("kind_names"):
            return read_text(names.value + page["kind"] * names.size // self.library["CELL_KINDS"])
        return self.type_name(self.header_of(page, block, index))

    def header_of(self, page: Struct, block: int, index: int) -> int:
        place = self.block(block).field("shape")
        shape = self.block(block)["shape"]
        if page["inverse"]:
            cell_bin = self.library.element("cell_bin", self.cells["bins"], page["bin"])
            if not cell_bin["has_shapes"]:
                return cell_bin["header"]
            shapes = self.page_address(block) + cell_bin["span"] * self.granule
            shape = read_number(shapes + index * place.size, place.size)
        if found := self.type_at(shape >> 1):
            return found["array_header" if shape & 1 else "header"]
        return self.kind_of(page)["header"]

    def state_of(self, cell: int, page: Struct) -> tuple[str, str]:
        """Its age and its mark."""
        if self.kind_of(page)["is_permanent"]:
            return "uncollectable", MARKED
        if self.bit(self.cells["closed"], cell):
            return "young", DEAD if self.cells["closed_are_dead"] else UNREACHED
        if self.bit(self.cells["young"], cell):
            return "young", "unmarked: no collection has seen it"
        if self.bit(self.heap["white"], cell):
            return "old", DEAD if self.cells["white_are_dead"] else UNREACHED
        return "old", MARKED

    def is_cached(self, cell: int, block: int, bin_index: int) -> bool:
        """The tables count a cell as used while it waits to be handed out."""
        library = self.library
        caches = chain(library.variable("cell_caches"),
                       lambda cache: Struct(library, "cell_cache", cache)["next"])
        cursors = [library.element("cell_cursor", cache + library["cell_cache.cursors"], bin_index)
                   for cache in caches]
        if any(self.lies_ahead(cell, block, cursor) for cursor in cursors):
            return True
        # A freed cell begins with a link, so few others cost a search.
        if (link := self.link(cell)) and link not in self:
            return False
        shared = chain(library.pointer("shared_cells", bin_index),
                       lambda first: self.follow(first + WORD))
        return any(cell in chain(first, self.follow)
                   for first in [*(cursor["freed"] for cursor in cursors), *shared])

    def lies_ahead(self, cell: int, block: int, cursor: Struct) -> bool:
        if cursor["hole.top"] <= cell < cursor["hole.end"]:
            return True
        searched = self.page_address(block) + cursor["searched"] * self.granule
        return (self.bit(self.cells["young"], cell)
                and block in chain(cursor["block"], lambda number: self.block(number)["next"])
                and (block != cursor["block"] or cell >= searched))

    def link(self, place: int) -> int:
        return read_number(place) ^ self.library["CELL_LINK_KEY"]

    def follow(self, place: int) -> int:
        """A store to a freed object may have overwritten the link."""
        link = self.link(place)
        return link if link in self else 0
