#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""What the tests of dumps share. Their first argument is the build directory."""
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

Word = str | Path

BUILD = Path(sys.argv.pop(1)).resolve()
PAGEGC = BUILD / "pagegc"
NATIVE = BUILD / "tests/dump/native"
NARROW = BUILD / "tests/dump/native-narrow"
CLIENT: list[Word] = [PAGEGC, "run", BUILD / "tests/dump/client"]
LIMIT_S = 60


class Service:
    """A program that says "done" when it is ready, and must end well when its input does."""

    def __init__(self, *command: Word, options: str = "", **more: Any) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        env=os.environ | {"PAGEGC_OPTIONS": options}, text=True,
                                        **more)
        self.pid = str(self.process.pid)
        self.expect_done(self.answer())

    def answer(self) -> str:
        assert self.process.stdout
        return str(self.process.stdout.readline()).rstrip("\n")

    def ask(self, line: str) -> str:
        print(line, file=self.process.stdin, flush=True)
        return self.answer()

    @staticmethod
    def expect_done(answer: str) -> None:
        if answer != "done":
            raise AssertionError(answer)

    def do(self, line: str) -> None:
        self.expect_done(self.ask(line))

    def dump(self, path: Word, check: bool = True,
             **more: Any) -> "subprocess.CompletedProcess[bytes]":
        return subprocess.run([PAGEGC, "dump", self.pid, path], capture_output=True,
                              timeout=LIMIT_S, check=check, **more)

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *unused: object) -> None:
        self.errors = self.process.communicate(timeout=LIMIT_S)[1]
        if self.process.returncode:
            raise AssertionError(f"the program ended with {self.process.returncode}")
