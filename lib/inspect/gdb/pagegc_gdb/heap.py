# SPDX-License-Identifier: MIT
"""What the two object models have in common, like lib/heap/model.h."""
from abc import ABC, abstractmethod
from dataclasses import dataclass

from .library import WORD, Library, Struct, has_bit, read_number, read_text

MARKED = "marked"
UNREACHED = "unmarked: the running collection has yet to reach it"
DEAD = "dead: a collection has found it unreachable, and has yet to free it"


@dataclass(frozen=True)
class Object:
    base: int
    size: int
    type: str
    age: str
    mark: str


class Heap(ABC):
    def __init__(self, library: Library) -> None:
        self.library = library
        self.heap = library.struct("heap")
        self.base = self.heap["base"]
        self.granule = 1 << self.heap["granule_shift"]

    @abstractmethod
    def find(self, address: int) -> Object | None:
        """The object around an address of the heap, or None if the memory is free."""

    def __contains__(self, address: int) -> bool:
        return self.heap["mapped.start"] <= address < self.heap["mapped.end"]

    def bit(self, table: int, address: int) -> bool:
        return has_bit(table, (address - self.base) // self.granule)

    def type_at(self, index: int) -> Struct | None:
        index %= self.library["MAX_TYPES"]
        address = read_number(self.library.variable("type_table") + index * WORD)
        return Struct(self.library, "pgc_type", address) if address else None

    def type_name(self, header: int) -> str:
        """The names in parentheses are those of `pagegc histo`."""
        library = self.library
        if found := self.type_at(header >> library["HEADER_TYPE_SHIFT"]):
            return read_text(found["name"]) + ("[]" if header & library["HEADER_ARRAY"] else "")
        if not header & library["HEADER_POINTERS"]:
            return "(bytes)"
        return "(untyped)" if header & library["HEADER_AMBIGUOUS"] else "(pointers)"
