#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The comparison's arithmetic, and small runs. The argument is the build directory."""
import json
import re
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from itertools import pairwise
from pathlib import Path
from xml.dom import minidom

from contenders import in_turn
from report import MEAN, summary_line, to_best_peer

BUILD = sys.argv.pop(1)


def compare(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([str(Path(__file__).with_name("compare")), "--build", BUILD, *words],
                          capture_output=True, text=True, close_fds=False)


class Compare(unittest.TestCase):
    def test_each_case_has_its_own_best_peer(self) -> None:
        ratios = to_best_peer({"a": {"boehm": 4, "jvm-g1": 8, "pagegc": 1},
                               "b": {"boehm": "failed", "jvm-g1": 2, "pagegc": 8}})
        self.assertEqual(ratios["a"], {"boehm": 1, "jvm-g1": 2, "pagegc": 0.25})
        self.assertEqual(ratios["worst"], {"boehm": "-", "jvm-g1": 2, "pagegc": 4})
        self.assertAlmostEqual(float(ratios[MEAN]["pagegc"]), 1)

    def test_malloc_is_no_peer(self) -> None:
        ratios = to_best_peer({"a": {"malloc": 1, "jvm-g1-compact": 4, "pagegc-narrow": 2},
                               "b": {"malloc": "-", "jvm-g1-compact": 8, "pagegc-narrow": 1}})
        self.assertEqual(summary_line("Time", ratios),
                         "Time, geometric mean: `pagegc-narrow` 0.25 (worst 0.50).\n\n")

    def test_narrow_and_malloc_at_both_sizes(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            done = compare("--out", folder, "--cases", "small-graph,small-splay", "--parts",
                           "scale", "boehm", "malloc", "pagegc-narrow:barrier=software")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(re.findall(r"] (.*) on malloc: [\d.]+ s", done.stderr),
                         ["small-splay", "small-splay, large"])
        for size in ("The usual size", "Ten times the size"):
            self.assertRegex(done.stdout, rf"\n{size}: .*best peer.*`pagegc-narrow\S*` [\d.]+ ")

    def test_every_contender_follows_every_other_equally_often(self) -> None:
        for count in range(2, 11):
            names = list(map(str, range(count)))
            orders = [in_turn(names, turn) for turn in range(2 * count)]
            pairs = Counter(pair for order in orders for pair in pairwise(order))
            self.assertEqual(list(pairs.values()), [2] * count * (count - 1))

    def test_tables_charts_and_order(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder)
            odd = f"pagegc:log={out}/<&>.log"
            done = compare("--out", folder, "--cases", "small-cache", "--runs", "1", "--parts",
                           "limits,defaults,workers,heaps", "boehm", odd)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertIn("[limits 1/2] small-cache on boehm", done.stderr)
            self.assertIn(f"[defaults 1/2] small-cache on {odd}", done.stderr)
            self.assertIn(MEAN, (out / "limits.md").read_text())
            workers = json.loads((out / "workers.json").read_text())["workers"]
            for figures in workers["tree"].values():
                self.assertGreater(figures["mark_ms"] * figures["copy_ms"], 0)
            self.assertRegex((out / "workers.md").read_text(), r"computes( *\| *[\d.]+){3}")
            for chart in ("limits", "defaults-time", "defaults-memory", "heaps"):
                texts = minidom.parse(f"{out}/{chart}.svg").getElementsByTagName("text")
                self.assertIn(odd, [text.childNodes[0].nodeValue for text in texts])

    def test_shapes(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            done = compare("--out", folder, "--cases", "small", "--runs", "1", "--parts", "shapes",
                           "boehm", "pagegc")
        self.assertEqual(done.returncode, 0, done.stderr)
        text = " ".join(done.stdout.split())
        # The larger size has a time, a delay and a peak; the usual size a time; the shape a ratio.
        for label, tables in (("nothing", 3), ("threads 10", 3), ("threads 1", 1), ("threads", 1)):
            self.assertEqual(len(re.findall(rf"\| {label}( \| [\d,.]+){{2}} \|", text)), tables)
        self.assertRegex(text, r"\| fibers \| - \| [\d,.]+ \|")
        self.assertEqual(len(re.findall(r"on boehm: [\d.]+ s", done.stderr)), 13)

    def test_the_table_of_pauses(self) -> None:
        output = subprocess.check_output(
            [str(Path(__file__).with_name("pause-table")), "--build", BUILD,
             "--collector", "sticky", "--parts", "live", "--live", "16", "--seconds", "1",
             "--runs", "2"], text=True)
        heading, _, row = (line.strip("|").split("|") for line in output.splitlines())
        cells = dict(zip(map(str.strip, heading), map(str.strip, row), strict=True))
        self.assertGreater(float(cells["Longest, ms"]), 0)
        self.assertIn("Stalls", cells)
        self.assertFalse({"Privilege", "Traps"} & set(cells))

    def test_a_failed_run_fails_the_comparison(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            done = compare("--out", folder, "--cases", "small-cache", "--runs", "1", "boehm",
                           "pagegc:heap-min=2m,heap-max=2m")
        self.assertEqual(done.returncode, 1)
        self.assertIn("| out of memory |", " ".join(done.stdout.split()))


if __name__ == "__main__":
    unittest.main()
