#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""test_command.py BUILD [CASE...]: pagegc compare, hot-pages=0 and the barrier's counters."""
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

BUILD = Path(sys.argv.pop(1)).resolve()
PAGEGC = BUILD / "pagegc"
PLAIN, CARDS, CLIENT = (BUILD / "tests/compare" / name
                        for name in ("subject-plain", "subject-cards", "client"))
ROUNDS, PAGES = 10, 20  # as in subject.c
LIMIT_S = 120

Word = str | bytes | Path
Result = subprocess.CompletedProcess[str]


def pagegc(*words: Word, options: str = "", text: str = "") -> Result:
    return subprocess.run([PAGEGC, *words], input=text, capture_output=True, text=True,
                          env=os.environ | {"PAGEGC_OPTIONS": options}, timeout=LIMIT_S,
                          check=False)


def script(text: str) -> list[Word]:
    """A command that runs the subject, and then that text."""
    return ["sh", "-c", f'"$0" && {text}', PLAIN]


class Compare(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def rows(self, barriers: str, *words: Word, options: str = "", text: str = "",
             status: int = 0) -> list[dict[str, Any]]:
        result = pagegc("compare", "--json", "-", "--runs", "1", "--barriers", barriers, *words,
                        options=options, text=text)
        self.assertEqual(result.returncode, status, result.stderr)
        return list(json.loads(result.stdout)["results"])

    def refuses(self, status: int, message: str, *words: Word, options: str = "") -> None:
        result = pagegc("compare", *words, options=options)
        self.assertIn(message, result.stderr)
        self.assertEqual((result.returncode, result.stdout), (status, ""))

    def test_every_barrier_has_a_row_or_a_reason(self) -> None:
        result = pagegc("compare", "--runs", "1", PLAIN)
        self.assertEqual(result.returncode, 0, result.stderr)
        for name in ("kmod", "uffd", "softdirty", "kmod-wp"):
            self.assertRegex(result.stdout, rf"(?m)^{name} +(\d|is left out: .)")
        self.assertRegex(result.stdout, rf"(?m)^none +[\d.]+ +0% +[\d.]+ +{ROUNDS + 1} ")
        self.assertRegex(result.stdout, "software is left out: .*without -DPGC_SOFTWARE_CARDS")
        self.assertIn("Outputs and exit statuses agree.", result.stdout)

    def test_cards_reported_and_written(self) -> None:
        rows = self.rows(" None, MPROTECT software,none", "--collectors", "Sticky,", "serial", "--",
                         CARDS, options="hot-pages=0")
        self.assertEqual([(row["collector"], row["barrier"]) for row in rows],
                         [(collector, barrier) for collector in ("sticky", "serial")
                          for barrier in ("none", "mprotect", "software")])
        for row in rows:
            self.assertEqual(row["pauses"], ROUNDS + 1)
            self.assertIn(row["audit_cards_written"],
                          range(ROUNDS * PAGES, (ROUNDS + 1) * PAGES))
            self.assertEqual(row["cards_reported"] > 9 * ROUNDS * PAGES, row["barrier"] == "none")
            self.assertEqual(row["fault_ns_estimated"] > 0, row["barrier"] == "mprotect")
            self.assertEqual(row["card_size"], 512 if row["barrier"] == "software" else 4096)
            self.assertGreater(min(row["scan_ns"], row["harvest_ns"]), 0)

    def test_the_plain_barrier_faults_in_every_round(self) -> None:
        for collector in ("sticky", "serial", "parallel", "cms", "g1", "z"):
            options = f"collector={collector},hot-pages=0,verify=1"
            [plain] = self.rows("mprotect", "--", PLAIN, options=options)
            self.assertGreaterEqual(plain["faults"], ROUNDS * PAGES, collector)
        [usual] = self.rows("mprotect", "--", PLAIN)
        self.assertLess(usual["faults"], ROUNDS * PAGES / 2)

    def test_a_missing_mark_is_never_timed(self) -> None:
        _, row = self.rows("none,software", "--", CARDS, "unmarked", options="verify=1")
        self.assertIn("PGC_STORE is missing", row["left_out"])
        self.assertNotIn("runs", row)
        [row] = self.rows("software", "--ignore-audit", "--", CARDS, "unmarked")
        self.assertIn("PGC_STORE is missing", row["remark"])

    def test_processes_add_up(self) -> None:
        [row] = self.rows("none", "--", *script('"$0" fork'))
        self.assertEqual(row["pauses"], 3 * ROUNDS + 2)
        self.assertIn(row["audit_cards_written"],
                      range(3 * ROUNDS * PAGES, (3 * ROUNDS + 3) * PAGES))

    def test_libgc(self) -> None:
        none, software = self.rows("none,software", "--", CLIENT)
        self.assertGreater(none["pauses"], 0)
        self.assertIn("PGC_SOFTWARE_CARDS", software["left_out"])

    def test_order_input_and_options(self) -> None:
        log = self.folder / "log"
        self.rows("none,mprotect,auto", "--runs", "6", "--",
                  *script(f'echo "$(cat) $PAGEGC_OPTIONS" >>{log}'), options="workers=1", text="in")
        runs = re.findall(r"(?m)^in workers=1,barrier=(\w+)", log.read_text())
        self.assertEqual(len(runs), 1 + 3 + 6 * 3)
        for place in range(3):
            self.assertCountEqual(runs[4 + place::3], 2 * ["none", "mprotect", "auto"])

    def test_disagreement(self) -> None:
        telling = script("echo $PAGEGC_OPTIONS")
        [row] = self.rows("none", "--", *telling, status=1)
        self.assertIn("from line 2 on", row["remark"])
        self.rows("none", "--ignore-output", "--", *telling)
        failing = script("case $PAGEGC_OPTIONS in *none*) echo oh >&2; exit 3; esac")
        bad, good = self.rows("none,mprotect", "--", *failing, status=1)
        self.assertIn('exited with status 3, after "oh"', bad["left_out"])
        self.assertEqual((bad["disagrees"], good["disagrees"]), (True, False))

    def test_text_stays_text(self) -> None:
        word, chart, data = '<b>&"\\é\x1b', self.folder / "c.svg", self.folder / "d.json"
        result = pagegc("compare", "--barriers=none", "--runs=2", "--chart", chart, "--json", data,
                        "--", PLAIN, word.encode() + b"\xff")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(json.loads(data.read_bytes())["command"][1], word + "?")
        texts = [node.text for node in ElementTree.parse(chart).iterfind("{*}text")]
        self.assertEqual(texts[0], f"{PLAIN} {word[:-1]}??")
        self.assertIn("none", texts)

    def test_a_failed_write_keeps_the_earlier_result(self) -> None:
        data = self.folder / "d.json"
        data.write_text("earlier")
        last_run = "case $PAGEGC_OPTIONS in *none) prlimit --pid $PPID --fsize=100; esac"
        result = pagegc("compare", "--barriers=none", "--runs=1", "--json", data, "--",
                        *script(last_run))
        self.assertIn("File too large", result.stderr)
        self.assertEqual((result.returncode, data.read_text()), (1, "earlier"))
        self.assertEqual(list(self.folder.iterdir()), [data])

    def test_refusals(self) -> None:
        self.refuses(1, "true does not use pagegc", "true")
        self.refuses(1, "cannot run /no/such", "/no/such")
        self.refuses(1, "exited with status 4", *script("exit 4"))
        self.refuses(1, "was killed", *script("kill -9 $$"))
        self.refuses(1, "cannot start its heap", PLAIN, options="log=/no/such/file")
        self.refuses(1, "/no/such", "--json", "/no/such/file", PLAIN)
        self.refuses(2, "no command")
        self.refuses(2, '"ufd"', "--barriers", "ufd", PLAIN)
        self.refuses(2, "at least one name", "--collectors", " ,", PLAIN)
        self.refuses(2, "cannot find the plug-in", "--barriers", "plugin:/no/such", PLAIN)
        self.refuses(2, "1000 at most", "--runs", "1001", PLAIN)
        self.refuses(2, "PAGEGC_OPTIONS", PLAIN, options="size=1")

    def test_interruption(self) -> None:
        data = self.folder / "d.json"
        result = pagegc("compare", "--json", data, *script("kill $PPID && exec sleep 100"))
        self.assertEqual(result.returncode, -signal.SIGTERM)
        self.assertIn("interrupted", result.stderr)
        self.assertFalse(data.exists())

    def test_stat_shows_the_counters(self) -> None:
        options = {"PAGEGC_OPTIONS": "barrier=mprotect,hot-pages=0"}
        with subprocess.Popen([PLAIN, "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              env=os.environ | options) as subject:
            assert subject.stdout
            subject.stdout.readline()
            sample = json.loads(pagegc("stat", "--json", str(subject.pid)).stdout)
            metrics = pagegc("stat", "--prometheus", str(subject.pid)).stdout
        self.assertGreaterEqual(sample["barrier_faults"], ROUNDS * PAGES)
        self.assertEqual(sample["barrier_bytes_scanned"], 4096 * sample["barrier_cards_scanned"])
        self.assertIn(f"\npagegc_barrier_faults_total {sample['barrier_faults']}\n", metrics)


if __name__ == "__main__":
    unittest.main()
