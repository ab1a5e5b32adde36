#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""pagegc profile on running programs, as Go's pprof reads it. The argument is the build folder."""
import os
import re
import stat
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(sys.argv.pop(1)).resolve()
PAGEGC = BUILD / "pagegc"
PROGRAMS = BUILD / "tests/profile"
SOURCE = Path(__file__).with_name("service.c")
COLLECTORS = "sticky", "serial", "parallel", "cms", "g1", "z"
STALE_WORDS = 8
LIMIT_S = 60

Word = str | Path


class ProfileTest(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.file = self.directory / "heap.pb.gz"

    def start(self, options: str, *command: Word) -> None:
        self.process = self.enterContext(subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            env={**os.environ, "PAGEGC_OPTIONS": options}))
        self.pid = str(self.process.pid)
        self.await_answer()

    def await_answer(self) -> None:
        assert self.process.stdout
        self.assertEqual(self.process.stdout.readline(), "ready\n")

    def work(self) -> None:
        print(file=self.process.stdin, flush=True)
        self.await_answer()

    def output(self, *command: Word, status: int = 0) -> str:
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                text=True, timeout=LIMIT_S)
        self.assertEqual(result.returncode, status, result.stdout)
        return result.stdout

    def profile(self, *words: Word, status: int = 0) -> str:
        return self.output(PAGEGC, "profile", *words, status=status)

    def pprof(self, *flags: str) -> str:
        return self.output("go", "tool", "pprof", *flags, self.file)

    def top(self, value: str) -> dict[str, int]:
        """What each function has allocated itself."""
        text = self.pprof("-top", "-nodefraction=0", "-unit=B", f"-sample_index={value}")
        rows = re.findall(r"^ *([1-9]\d*)B? +\S+% +\S+% +\d+B? +\S+% +(\S+)", text, re.M)
        return {name: int(count) for count, name in rows}

    def stop_until(self, answer: str) -> None:
        deadline = time.monotonic() + LIMIT_S
        while answer not in self.profile("--stop", self.pid):
            self.assertLess(time.monotonic(), deadline)

    def test_each_collector(self) -> None:
        for collector in COLLECTORS:
            with self.subTest(collector):
                self.start(f"collector={collector},sample=1,young-size=256k", PROGRAMS / "service")
                self.work()
                self.work()
                self.profile(self.pid, self.file)
                self.assertEqual(self.top("alloc_objects"),
                                 {"new_session": 2000, "make_garbage": 6000})
                live = self.top("inuse_space")
                self.assertEqual(live.pop("new_session"), 2000 * 48)
                self.assertLessEqual(sum(live.values()), STALE_WORDS * 112)

    def test_names(self) -> None:
        line = 1 + SOURCE.read_text().split("the leak")[0].count("\n")
        for program in "service", "service-clang":
            self.start("sample=1", PROGRAMS / program)
            self.work()
            self.profile(self.pid, self.file)
            traces = self.pprof("-traces", "-lines")
            self.assertIn(f"File: {program}\nType: inuse_space\n", traces)
            self.assertIn(r'type:  session\x0a\x1b[2J"\xff' + "\n", traces)
            self.assertRegex(traces, rf"kB +new_session \S*service.c:{line} \(inline\)\n"
                             r" +open_sessions \S*service.c:\d+\n +main \S*service.c:\d+\n")
        self.assertEqual(stat.S_IMODE(self.file.stat().st_mode), 0o600)

    def test_symbol_table_alone(self) -> None:
        self.start("sample=1", PROGRAMS / "service-bare")
        self.work()
        self.profile(self.pid, self.file)
        self.assertEqual(self.top("alloc_objects"), {"open_sessions": 1000, "make_garbage": 3000})

    def test_unloaded_library(self) -> None:
        self.start("sample=1", PROGRAMS / "service", PROGRAMS / "first.so", PROGRAMS / "second.so")
        self.profile(self.pid, self.file)
        rows = {name.split("+0x")[0]: count for name, count in self.top("alloc_objects").items()}
        self.assertEqual(rows, {"first.so": 10, "second": 10})

    def test_libgc(self) -> None:
        self.start("", PAGEGC, "run", PROGRAMS / "client")
        self.profile("--start", "--sample=256", self.pid)
        self.work()
        self.profile(self.pid, self.file)
        for value, expected in (
                ("alloc_objects", {"free_at_once": 1, "keep_one": 1, "keep_from_list": 1,
                                   "drop_from_list": 2}),
                ("inuse_objects", {"keep_one": 1, "keep_from_list": 1})):
            text = self.pprof("-top", "-nodefraction=0.01", "-noinlines", f"-sample_index={value}")
            rows = re.findall(r"^ *([1-9]\d*) +\S+% .* (\S+)$", text, re.M)
            self.assertEqual({name for _, name in rows}, set(expected), text)
            for count, name in rows:
                self.assertAlmostEqual(int(count) / 20000 / expected[name], 1, delta=0.07)

    def test_start_and_stop(self) -> None:
        self.start("", PROGRAMS / "service")
        self.work()
        self.assertIn("not sampling", self.profile("--stop", self.pid))
        self.assertIn("started", self.profile("--start", "--sample", "1", self.pid))
        self.assertIn("already", self.profile("--start", self.pid))
        self.assertIn("empty", self.profile(self.pid, self.file))
        self.assertEqual(self.top("alloc_objects"), {})
        self.work()
        self.profile(self.pid, self.file)
        # The cursors that the thread had at the start are not sampled.
        self.assertIn(self.top("alloc_objects")["new_session"], range(500, 1001))
        self.assertIn("stopped", self.profile("--stop", self.pid))
        self.assertIn("not sampling", self.profile("--stop", self.pid))

    def test_sampling_ends_with_the_command(self) -> None:
        self.start("", PROGRAMS / "service")
        with subprocess.Popen([PAGEGC, "profile", "--seconds=1h", self.pid, self.file],
                              stderr=subprocess.DEVNULL) as command:
            try:
                self.stop_until("after the profile")
            finally:
                command.kill()
        self.stop_until("not sampling")
        self.assertEqual(list(self.directory.iterdir()), [])

    def test_refusals(self) -> None:
        self.start("sample=1", PROGRAMS / "service")
        for size in "0", "2g", "lots", "1,verify=1":
            self.assertIn("--sample must", self.profile("--sample", size, "1", "x", status=2))
        self.assertIn("of 1 bytes", self.profile("--sample=2", self.pid, self.file, status=1))
        self.assertIn("FILE are needed", self.profile(self.pid, status=2))
        self.assertIn("no FILE", self.profile("--stop", self.pid, self.file, status=2))
        self.assertIn("No such", self.profile(self.pid, self.directory / "no/file", status=1))
        self.assertIn("No space", self.profile(self.pid, "/dev/full", status=1))


if __name__ == "__main__":
    unittest.main(verbosity=2)
