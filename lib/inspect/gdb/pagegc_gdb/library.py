# SPDX-License-Identifier: MIT
"""Reads a copy of the library through the facts that it publishes: see lib/event/debugger.h."""
import re
import struct
from collections import defaultdict
from dataclasses import dataclass

import gdb

WORD = 8
NUMBER = struct.Struct("<48sQQ")
VARIABLE = struct.Struct("<QQQ")
SECTION = re.compile(r"(0x\w+) - (0x\w+) is pagegc_(numbers|variables)(?: in (.*))?$", re.MULTILINE)


def execute(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def read_bytes(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def read_number(address: int, size: int = WORD) -> int:
    return int.from_bytes(read_bytes(address, size), "little")


def read_text(address: int) -> str:
    """A type's name may have any bytes, so those that could steer a terminal are escaped."""
    text = ""
    while byte := read_number(address, 1):
        text += chr(byte) if 0x20 <= byte < 0x7f and byte != ord("\\") else f"\\x{byte:02x}"
        address += 1
    return text


def has_bit(table: int, index: int) -> bool:
    return bool(read_number(table + index // 8, 1) >> index % 8 & 1)


@dataclass(frozen=True)
class Fact:
    value: int  # a constant, an offset or an address
    size: int


class Facts(dict[str, Fact]):
    def __missing__(self, name: str) -> Fact:
        raise gdb.GdbError(f"This pagegc does not publish {name}: the script is another version's.")


class Library:
    """`library[NAME]` is a constant."""

    def __init__(self, numbers: bytes, variables: bytes) -> None:
        self.numbers = Facts({name.rstrip(b"\0").decode(): Fact(value, size)
                              for name, value, size in NUMBER.iter_unpack(numbers)})
        self.variables = Facts({read_text(name): Fact(address, size)
                                for name, address, size in VARIABLE.iter_unpack(variables)})

    def __getitem__(self, name: str) -> int:
        return self.numbers[name].value

    def variable(self, name: str) -> int:
        return read_number(self.variables[name].value, self.variables[name].size)

    def pointer(self, array: str, index: int) -> int:
        return read_number(self.variables[array].value + index * WORD)

    def struct(self, tag: str) -> "Struct":
        """The variable that is named after its struct."""
        return Struct(self, tag, self.variables[tag].value)

    def element(self, tag: str, array: int, index: int) -> "Struct":
        return Struct(self, tag, array + index * self.numbers[tag].size)


@dataclass(frozen=True)
class Struct:
    """`struct[FIELD]` reads that field."""

    library: Library
    tag: str
    address: int

    def field(self, name: str) -> Fact:
        field = self.library.numbers[f"{self.tag}.{name}"]
        return Fact(self.address + field.value, field.size)

    def __getitem__(self, name: str) -> int:
        field = self.field(name)
        return read_number(field.value, field.size)


def find_libraries() -> list[Library]:
    """A process may have both libpagegc and libgc, each with a heap."""
    if not gdb.selected_inferior().pid:
        return []
    files: dict[str, dict[str, bytes]] = defaultdict(dict)
    for start, end, name, path in SECTION.findall(execute("info files")):
        files[path][name] = read_bytes(int(start, 16), int(end, 16) - int(start, 16))
    libraries = []
    for sections in files.values():
        try:
            libraries.append(Library(sections["numbers"], sections["variables"]))
        except gdb.MemoryError:
            pass  # The loader has yet to relocate it, so none of it has run.
    return libraries
