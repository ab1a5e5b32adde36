# SPDX-License-Identifier: MIT
"""The command `pagegc object`. gdb shows each class's docstring as its help."""
import re

import gdb

from .cells import CellHeap
from .headers import HeaderHeap
from .heap import Heap
from .library import Library, Struct, find_libraries

NUMBERS = (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_INT, gdb.TYPE_CODE_ENUM)
REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)


def open_heap(library: Library) -> Heap:
    model = Struct(library, "object_model", library.variable("object_model"))
    return HeaderHeap(library) if model["header_size"] else CellHeap(library)


def slot_bits(value: gdb.Value) -> gdb.Value | None:
    """What a PGC_REF or a pgc::ref holds."""
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_UNION and "pgc_bits" in [each.name for each in kind.fields()]:
        return value["pgc_bits"]
    return value["bits"] if re.match(r"pgc::\w+::ref<.*>$", kind.tag or "") else None


def address_in(expression: str, is_narrow: bool, library: Library) -> int:
    value = gdb.parse_and_eval(expression)
    if value.type.strip_typedefs().code in REFERENCES:
        value = value.referenced_value()
    if (bits := slot_bits(value)) is not None:
        value, is_narrow = bits, bits.type.sizeof == 4
    if value.type.strip_typedefs().code not in NUMBERS:
        if value.address is None:
            raise gdb.GdbError(f"{expression} is no pointer or integer, and has no address.")
        value = value.address
    number = int(value) % (1 << 8 * value.type.sizeof)
    if is_narrow and number >> 32:
        raise gdb.GdbError(f"{number:#x} is no narrow reference: it has more than 32 bits.")
    return number << library["NARROW_SHIFT"] if is_narrow else number & library["ADDRESS_MASK"]


def describe(address: int, heap: Heap) -> str:
    if not (found := heap.find(address)):
        return f"{address:#x} is free memory of the heap."
    offset = address - found.base
    place = ("in the header of" if offset < 0 else "at the start of" if offset == 0 else
             f"at offset {offset} of")
    return (f"{address:#x} is {place} an object:\n"
            f"  base  {found.base:#x}\n"
            f"  size  {found.size}\n"
            f"  type  {found.type}\n"
            f"  age   {found.age}\n"
            f"  mark  {found.mark}")


def report(address: int, heaps: list[Heap]) -> None:
    heap = next((heap for heap in heaps if address in heap), None)
    if not heap:
        print(f"{address:#x} is outside the heap.")
        return
    try:
        print(describe(address, heap))
    except gdb.MemoryError as error:
        raise gdb.GdbError(f"{address:#x} is in the heap, but gdb cannot read its header or its "
                           f"tables: {error}") from error
    if heap.heap["is_paused"]:
        print("A pause is under way, and may be changing this.")


class PrefixCommand(gdb.Command):
    """Look into the heap of pagegc."""

    def __init__(self) -> None:
        super().__init__("pagegc", gdb.COMMAND_DATA, gdb.COMPLETE_COMMAND, True)


class ObjectCommand(gdb.Command):
    """Say what an address points into.
Usage: pagegc object [-narrow] EXPRESSION

Prints the object's base, size, type, age and mark, or that the address is
free or outside the heap.

EXPRESSION is a pointer, an integer, a PGC_REF or a pgc::ref.  Anything else,
such as a struct or an array, stands for its own address.  With -narrow, an
integer is the 32 bits of a narrow reference."""

    def __init__(self) -> None:
        super().__init__("pagegc object", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        expression, narrow_flags = re.subn(r"^-narrow(\s+|$)", "", argument.strip())
        if not expression:
            raise gdb.GdbError("Usage: pagegc object [-narrow] EXPRESSION")
        try:
            if not (libraries := find_libraries()):
                raise gdb.GdbError("There is no process or core with pagegc in it.")
            heaps = [open_heap(each) for each in libraries if each.struct("heap")["mapped.end"]]
            if not heaps:
                raise gdb.GdbError("There is no heap yet: the program has not started pagegc.")
            report(address_in(expression, narrow_flags > 0, libraries[0]), heaps)
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from error
