#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The comparison's arithmetic, and one small run of it. The argument is the build directory."""
import json
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from itertools import pairwise
from pathlib import Path
from xml.dom import minidom

from contenders import in_turn
from report import MEAN, to_best_peer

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

    def test_a_failed_run_fails_the_comparison(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            done = compare("--out", folder, "--cases", "small-cache", "--runs", "1", "boehm",
                           "pagegc:heap-min=2m,heap-max=2m")
        self.assertEqual(done.returncode, 1)
        self.assertIn("| out of memory |", " ".join(done.stdout.split()))


if __name__ == "__main__":
    unittest.main()
