#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""VisualVM's heap library must find in a dump the graphs that native.c and client.c build."""
import json
import subprocess
import tempfile
import unittest
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from dumping import CLIENT, LIMIT_S, NARROW, NATIVE, Service

COLLECTORS = ["sticky", "serial", "parallel", "cms", "g1", "z"]
NODES, LINKS = 127, 100
LEAVES = [1, 2, 3, 4, 10, 11, 12, 20, 21, 22, 30, *range(40, 45), *range(50, 55),
          *range(1000, 1300)]
LONG_BYTES = bytes(1 + i % 100 for i in range(3000))


@dataclass
class Object:
    id: int
    class_id: int
    size: int
    retained: int
    toward_root: int
    roots: list[str]
    fields: dict[str, int]
    elements: list[int]
    name: str


class Dump:
    def __init__(self, line: str) -> None:
        self.counts: Counter[str] = Counter()
        self.objects: dict[int, Object] = {}
        for name, count, instances in json.loads(line):
            self.counts[name] += count
            self.objects |= {each[0]: Object(*each + [name]) for each in instances}

    def all(self, name: str) -> list[Object]:
        return [each for each in self.objects.values() if each.name == name]

    def one(self, name: str) -> Object:
        [only] = self.all(name)
        return only

    def number(self, leaf: int) -> int:
        """That of a leaf or a node, and 0 for null."""
        return self.objects[leaf].fields["data_0"] if leaf else 0

    def numbered(self, name: str) -> dict[int, Object]:
        return {each.fields["data_0"]: each for each in self.all(name)}

    def elements(self, array: int) -> list[int]:
        """Those of all its pieces, without nulls."""
        found = [each for each in self.objects[array].elements if each]
        if found and self.objects[found[-1]].name == "pagegc.More[]":
            found += self.elements(found.pop())
        return found

    def leaves(self, array: int) -> list[int]:
        return [self.number(each) for each in self.elements(array)
                if self.objects[each].name == "leaf"]

    def data(self, array: int) -> bytes:
        if self.objects[array].name == "byte[]":
            return bytes(each % 256 for each in self.objects[array].elements).rstrip(b"\0")
        return bytes(byte % 256 for each in self.elements(array)
                     if self.objects[each].name == "byte[]"
                     for byte in self.objects[each].elements).rstrip(b"\0")


def read(paths: list[Path]) -> list[Dump]:
    lines = subprocess.run(["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "Describe",
                            *paths], check=True, stdout=subprocess.PIPE, timeout=LIMIT_S,
                           text=True).stdout.splitlines()
    assert len(lines) == len(paths)
    return [Dump(line) for line in lines]


class Contents(unittest.TestCase):
    """One JVM reads all the dumps. A name says how each was made."""
    dumps: dict[str, Dump]

    @classmethod
    def setUpClass(cls) -> None:
        directory = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        for width, program in ("wide", NATIVE), ("narrow", NARROW):
            for collector in COLLECTORS:
                with Service(program, options=f"collector={collector}") as service:
                    service.dump(directory / f"native {width} {collector} command")
                    if collector == "sticky":
                        service.do(f"dump {directory}/native {width} sticky call")
                        service.do(f"pieces {directory}/native {width} sticky pieces")
        for barrier in "auto", "mprotect":
            with Service(*CLIENT, options=f"barrier={barrier}") as service:
                service.dump(directory / f"libgc {barrier}")
        paths = sorted(directory.iterdir())
        cls.dumps = dict(zip((path.name for path in paths), read(paths)))

    def on_each(self, word: str, check: Callable[[Dump, list[str]], None]) -> None:
        names = [name for name in self.dumps if word in name.split()]
        self.assertTrue(names)
        for name in names:
            with self.subTest(name):
                check(self.dumps[name], name.split())

    def test_counts_only_what_is_alive(self) -> None:
        def check(dump: Dump, words: list[str]) -> None:
            self.assertEqual(sorted(dump.numbered("leaf")), LEAVES)
            self.assertEqual([dump.counts[name] for name in ("leaf", "node", "owner", "pair[]")],
                             [len(LEAVES), NODES, 2, 1])
        self.on_each("native", check)

    def test_tree_has_its_references_and_sizes(self) -> None:
        def check(dump: Dump, words: list[str]) -> None:
            nodes = dump.numbered("node")
            right = "slot_12" if "narrow" in words else "slot_16"
            size = 16 if "narrow" in words and "sticky" in words else 32
            for number, node in nodes.items():
                self.assertEqual([dump.number(node.fields[slot]) for slot in ("slot_8", right)],
                                 [2 * number, 2 * number + 1] if number < 64 else [0, 0])
                self.assertEqual(node.size, size)
                # A weak reference leads to node 4, and changes neither of these.
                self.assertEqual(node.retained, size * (2 ** (8 - number.bit_length()) - 1))
                self.assertEqual(dump.number(node.toward_root), max(number // 2, 1))
        self.on_each("native", check)

    def test_what_is_shared_is_not_retained(self) -> None:
        def check(dump: Dump, words: list[str]) -> None:
            for owner in dump.all("owner"):
                self.assertEqual(dump.number(owner.fields["slot_0"]), 1)
                self.assertEqual(owner.retained, owner.size)
        self.on_each("native", check)

    def test_structs(self) -> None:
        def check(dump: Dump, words: list[str]) -> None:
            record = dump.one("record")
            self.assertEqual([record.fields[f"data_{at}"] for at in (0, 24, 28, 30)],
                             [0x0102030405060708, 0x11121314, 0x2122, 0x31])
            self.assertEqual(dump.number(record.fields["slot_8"]), 2)
            self.assertEqual(record.retained, record.size + dump.numbered("leaf")[2].size)
            large = dump.one("large").fields["tail"]
            self.assertEqual((dump.leaves(large), dump.data(large)), ([3], b"large"))
            self.assertEqual({tag: dump.number(each.fields["slot_8"])
                              for tag, each in dump.numbered("variant").items()}, {0: 0, 1: 4})
            self.assertEqual(dump.one("guest").fields["loader"], dump.one("pgc_loader").id)
        self.on_each("native", check)

    def test_arrays_and_tails(self) -> None:
        def check(dump: Dump, words: list[str]) -> None:
            text, pairs = dump.one("text"), dump.one("pair[]").id
            self.assertEqual((text.fields["data_0"], dump.data(text.fields["tail"])), (5, b"hello"))
            self.assertEqual(dump.leaves(dump.one("vector").fields["tail"]), [10, 11, 12])
            self.assertEqual(dump.leaves(pairs), [20, 21, 22])
            self.assertEqual(dump.data(pairs)[::4 if "narrow" in words else 8], b"abc")
            self.assertEqual(dump.data(dump.one("c.char[]").id), b"chars")
            [many] = [each for each in dump.all("pointers[]") if 1000 in dump.leaves(each.id)]
            self.assertEqual(dump.leaves(many.id), list(range(1000, 1300)))
            in_pieces = "pieces" in words
            self.assertEqual(len(many.elements) < 300, in_pieces)
            self.assertIn(LONG_BYTES, [dump.data(each.id) for each in
                                       dump.all("bytes[]" if in_pieces else "byte[]")])
            untyped = dump.one("untyped_48[]" if "sticky" in words else "untyped_40[]")
            self.assertEqual(dump.leaves(untyped.id), [30])
            self.assertTrue(untyped.elements[6 if "narrow" in words else 3])
        self.on_each("native", check)

    def test_references(self) -> None:
        def check(dump: Dump, words: list[str]) -> None:
            def found(name: str, other: str) -> list[tuple[int, int]]:
                return sorted((dump.number(each.fields["referent_address"]),
                               dump.number(each.fields[other])) for each in dump.all(name))
            self.assertEqual(found("java.lang.ref.WeakReference", "data"), [(0, 40), (4, 0)])
            self.assertEqual(found("java.lang.ref.SoftReference", "referent"), [(41, 41)])
            self.assertEqual(found("java.lang.ref.PhantomReference", "data"), [(0, 0)])
            self.assertEqual(found("java.lang.ref.FinalReference", "revived"), [(0, 0)])
            self.assertEqual(found("pagegc.Ephemeron", "value"), [(0, 0), (42, 43), (43, 44)])
        self.on_each("native", check)

    def test_roots(self) -> None:
        def check(dump: Dump, words: list[str]) -> None:
            self.assertEqual(dump.numbered("node")[1].roots, ["JNI global"])
            self.assertEqual({number: leaf.roots for number, leaf in dump.numbered("leaf").items()
                              if leaf.roots and number < 1000},
                             {50: ["JNI global"], 51: ["unknown"], 52: ["JNI global"],
                              53: ["native stack"], 54: ["thread block"]})
        self.on_each("native", check)

    def test_names(self) -> None:
        def check(dump: Dump, words: list[str]) -> None:
            self.assertEqual(len({each.class_id for each in dump.all("twin")}), 2)
            for name in ("c.java.lang.ref.WeakReference", r"\x5bB", "c.",
                         r"\x3chtml>a\x2fb\x3b\x0a\xff\x5c"):
                self.assertEqual(dump.counts[name], 1, name)
        self.on_each("native", check)

    def test_libgc(self) -> None:
        def check(dump: Dump, words: list[str]) -> None:
            links = dump.all("normal_48[]")
            self.assertEqual(sorted(link.retained for link in links),
                             [links[0].size * count for count in range(1, LINKS + 1)])
            self.assertEqual(sum(link.elements[2] != 0 for link in links), LINKS - 1)
            self.assertEqual({dump.data(each.id): each.roots or dump.objects[each.toward_root].name
                              for each in dump.all("byte[]")},
                             {b"by procedure": "kind_6_64[]", b"pushed": ["unknown"],
                              b"in a range": ["JNI global"], b"described": "typed_32[]",
                              b"by uncollectable": "uncollectable_80[]"})
        self.on_each("libgc", check)


if __name__ == "__main__":
    unittest.main()
