#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""What the tracer's tests and benchmark share. Their first argument is the build directory."""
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

BUILD = Path(sys.argv.pop(1)).resolve()
TRACER = BUILD / "pagegc-trace"
PROGRAMS = BUILD / "tests/trace"
SCRIPTED = PROGRAMS / "scripted"
LIMIT_S = 120

Word = str | Path
Event = dict[str, Any]


def java(collector: str, log: Path, *options: str) -> list[Word]:
    return ["java", f"-XX:+Use{collector}GC", "-Xmx64m", "-XX:-UsePerfData", *options,
            f"-Xlog:safepoint:file={log}", "-cp", PROGRAMS, "Churn"]


def logged_pauses(log: Path) -> list[tuple[str, float]]:
    """Titles and microseconds, from pagegc's log."""
    lines = re.findall(r"\[gc\] GC\(\d+\) (Pause .*) \S+->\S+ ([\d.]+)ms", log.read_text())
    return [(title, float(ms) * 1000) for title, ms in lines]


def logged_safepoints(log: Path) -> list[tuple[str, float]]:
    """Names and microseconds, from -Xlog:safepoint."""
    lines = re.findall(r'Safepoint "(\w+)".* Total: (\d+) ns', log.read_text())
    return [(name, int(ns) / 1000) for name, ns in lines]


class Trace:
    def __init__(self, path: Path, output: str = "", errors: str = "") -> None:
        content = json.loads(path.read_text())
        self.events: list[Event] = content["traceEvents"]
        self.summary: Event = content["summary"]
        self.output, self.errors = output, errors
        self.pauses = self.slices("pause")
        self.requests = self.slices("request")

    def slices(self, category: str) -> list[Event]:
        return [each for each in self.events if each["ph"] == "X" and each["cat"] == category]

    def pauses_of(self, pid: int) -> list[Event]:
        return [pause for pause in self.pauses if pause["pid"] == pid]


class TracerTest(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.json = self.directory / "trace.json"
        self.log = self.directory / "gc.log"
        # A hang fails the test, and its processes are still cleaned up.
        signal.signal(signal.SIGALRM, lambda *_: self.fail("out of time"))
        signal.alarm(LIMIT_S)

    def start(self, *command: Word) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE
        process = self.enterContext(subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8",
            env=os.environ | {"PAGEGC_OPTIONS": f"log={self.log}"}))
        self.addCleanup(process.kill)
        return process

    def read_until(self, process: subprocess.Popen[str], text: str, errors: bool = False) -> str:
        stream = process.stderr if errors else process.stdout
        assert stream
        passed = ""
        for line in iter(stream.readline, ""):
            if text in line:
                return line
            passed += line
        self.fail(f"no line with {text!r} in: {passed}")

    def start_waiting(self, *command: Word) -> subprocess.Popen[str]:
        process = self.start(*command)
        self.read_until(process, "waiting")
        return process

    def release(self, process: subprocess.Popen[str]) -> None:
        print(file=process.stdin, flush=True)

    def attach(self, *arguments: Word) -> subprocess.Popen[str]:
        tracer = self.start(TRACER, "--json", self.json, *arguments)
        self.read_until(tracer, "Ctrl-C", errors=True)
        return tracer

    def finish(self, tracer: subprocess.Popen[str], status: int = 0) -> Trace:
        output, errors = tracer.communicate()
        self.assertEqual(tracer.returncode, status, errors)
        return Trace(self.json, output, errors)


def run_tests() -> None:
    if os.geteuid() != 0:
        print("SKIPPED: the tracer's tests need root.", file=sys.stderr)
        return
    unittest.main(verbosity=2)
