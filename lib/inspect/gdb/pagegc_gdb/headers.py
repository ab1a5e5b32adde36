# SPDX-License-Identifier: MIT
"""Objects with headers, which may move: see lib/heap/object.h and lib/heap/heap.h."""
import gdb

from .heap import DEAD, MARKED, UNREACHED, Heap, Object
from .library import Library, Struct, read_bytes, read_number


class HeaderHeap(Heap):
    def __init__(self, library: Library) -> None:
        super().__init__(library)
        self.header_size = library["HEADER_SIZE"]
        self.region_size = 1 << self.heap["region_shift"]

    def find(self, address: int) -> Object | None:
        region = self.library.element("region", self.heap["regions"],
                                      (address - self.base) // self.region_size)
        if region["kind"] == self.library["REGION_FREE"]:
            return None
        if region["kind"] == self.library["REGION_LARGE_TAIL"]:
            region = Struct(self.library, "region", region["head"])
        if self.is_one_of(region, "LARGE_KINDS"):
            base, size = self.start_of(region) + self.granule, region["large_size"]
        else:
            base, size = self.last_object(region, address)
        if not base - self.header_size <= address < base + size:
            return None
        return Object(base, size, self.type_name(self.header_of(base)), self.age_of(base, region),
                      self.mark_of(base, region))

    def is_one_of(self, region: Struct, kinds: str) -> bool:
        return bool(self.library[kinds] >> region["kind"] & 1)

    def start_of(self, region: Struct) -> int:
        index = (region.address - self.heap["regions"]) // self.library.numbers["region"].size
        return self.base + index * self.region_size

    def copy_of(self, base: int) -> int:
        """Where the running pause has moved the object, or 0."""
        header, forwarded = read_number(base - self.header_size), self.library["HEADER_FORWARDED"]
        return header - forwarded if header & forwarded else 0

    def header_of(self, base: int) -> int:
        copy = self.copy_of(base)
        header = read_number((copy or base) - self.header_size)
        if copy and (not header or self.copy_of(copy)):
            raise gdb.GdbError(f"A pause is copying the object at {base:#x} to {copy:#x}. Until it "
                               "has, that one and those just after it cannot be read.")
        return header

    def cell_size_of(self, base: int) -> int:
        library = self.library
        return (self.header_of(base) & library["HEADER_CELL_MASK"]) >> library["HEADER_CELL_SHIFT"]

    def last_start(self, region: Struct, address: int) -> int:
        """The last object of the region with a start bit and a header up to the address, or 0."""
        start = self.start_of(region)
        count = (address + self.header_size - start) // self.granule + 1
        table = self.heap["starts"] + (start - self.base) // self.granule // 8
        count = min(count, self.region_size // self.granule)
        bits = int.from_bytes(read_bytes(table, (count + 7) // 8), "little") % (1 << count)
        return start + (bits.bit_length() - 1) * self.granule if bits else 0

    def last_object(self, region: Struct, address: int) -> tuple[int, int]:
        """The base and size of the only small object that the address can lie in, or zeros."""
        base = self.last_start(region, address)
        top = region["top"] if self.is_one_of(region, "YOUNG_KINDS") else 0
        # A young buffer's objects follow each other up to a zero header.
        while base and (cell_size := self.cell_size_of(base)):
            end = base - self.header_size + cell_size
            if address < end or end >= top:
                return base, cell_size - self.header_size
            base += cell_size
        return 0, 0

    def age_of(self, base: int, region: Struct) -> str:
        if not self.is_one_of(region, "YOUNG_KINDS"):
            return "old, fixed" if region["holds"] & self.library["HOLDS_FIXED"] else "old"
        age = self.header_of(base) >> self.library["HEADER_AGE_SHIFT"] & self.library["MAX_AGE"]
        return f"young, survived {age} collection{'' if age == 1 else 's'}"

    def mark_of(self, base: int, region: Struct) -> str:
        library, heap = self.library, self.heap
        if copy := self.copy_of(base):
            return f"moved to {copy:#x}"
        if self.header_of(base) & library["HEADER_KEPT"] or self.bit(heap["marks"], base):
            return MARKED
        if self.is_one_of(region, "YOUNG_KINDS") or heap["stage"] == library["STAGE_IDLE"]:
            return "unmarked" if heap["is_paused"] else "none: no collection is marking it"
        if self.bit(heap["white"], base):
            return DEAD if heap["stage"] >= library["STAGE_REVIVES"] else UNREACHED
        if self.bit(heap["finalizable"], base):
            return f"{MARKED}, only for a finalizer or a hidden pointer"
        return MARKED
