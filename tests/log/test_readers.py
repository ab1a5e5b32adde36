#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Each collector's log, as the models in readers.py read it. The argument is the workload."""
import os
import re
import subprocess
import sys
import unittest

from readers import Reading, gctoolkit, gcviewer

WORKLOAD = sys.argv.pop(1)
HEAP = "heap-max=24m,young-size=1m,region-size=256k,workers=2,tenuring-threshold=0"
# With the pauses that the workload must bring about.
COLLECTORS = {
    "serial": ["Young (Allocation Failure)", "Young (Snapshot)", "Full (System.gc())"],
    "parallel": ["Young (System.gc())"],
    "cms": ["Initial Mark", "Remark"],
    "g1": ["Young (Concurrent Start)", "Remark", "Cleanup"],
    "z,relocation-limit=100": ["Initial Mark (Mark Start)", "Remark", "Cleanup",
                               "Mixed (Relocate Start)"],
    "sticky": ["Young (Concurrent Start)", "Remark"],
    "sticky,concurrent-young=always": ["Young (Remark)", "Initial Mark (Mark Start)"],
}


class ReadersTest(unittest.TestCase):
    def log_of(self, options: str) -> str:
        env = {**os.environ, "PAGEGC_OPTIONS": f"log=stderr,{HEAP},{options}"}
        result = subprocess.run([WORKLOAD], capture_output=True, text=True, timeout=120, env=env)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(len(self.pauses(result.stderr)), int(result.stdout))
        return result.stderr

    def pauses(self, log: str, title: str = ".*") -> list[str]:
        return re.findall(rf"\[gc] GC\(\d+\) Pause {title} \S+ ([\d.]+)ms$", log, re.M)

    def test_hotspots_names_are_all_read(self) -> None:
        for collector, titles in COLLECTORS.items():
            for detail in "basic", "all":
                with self.subTest(collector=collector, detail=detail):
                    log = self.log_of(f"collector={collector},log-detail={detail},"
                                      "log-names=hotspot")
                    for title in titles:
                        self.assertIn(f"Pause {title} ", log)
                    self.assertEqual(gcviewer(log), Reading(self.pauses(log)))
                    if detail != "basic":
                        self.assertEqual(gctoolkit(log), Reading(self.pauses(log)))

    def test_own_names_lose_no_other_pause(self) -> None:
        known = r"(?:(?:Young|Full) [^_\n]*\)|Initial Mark|Remark|Cleanup)"
        for collector in COLLECTORS:
            with self.subTest(collector):
                log = self.log_of(f"collector={collector},log-detail=phases")
                self.assertIn("Pause Full (pgc_collect()) ", log)
                self.assertEqual(gcviewer(log).pauses, self.pauses(log, known))
                self.assertEqual(gctoolkit(log).pauses, self.pauses(log, known))
                for complaint in gcviewer(log).complaints:
                    self.assertRegex(complaint, "^(Pause|Major Collection|Concurrent Mark Cycle)")

    def test_no_more_cards_than_were_asked_for(self) -> None:
        log = self.log_of("concurrent-young=always,barrier=none,log-detail=phases")
        counts = re.findall(r"(\d+) of (\d+) cards", log)
        self.assertTrue(counts)
        # This barrier reports them all.
        for reported, asked_for in counts:
            self.assertEqual(reported, asked_for)


if __name__ == "__main__":
    unittest.main(verbosity=2)
