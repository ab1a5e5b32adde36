#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Where a dump goes, and what is left when it fails. A Service checks that it is unharmed."""
import os
import resource
import signal
import stat
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from typing import Callable

from dumping import CLIENT, LIMIT_S, NATIVE, PAGEGC, Service

MAGIC, END = b"JAVA PROFILE 1.0.2\0", 0x2c
EARLIER = b"an earlier dump"


def is_whole(dump: bytes) -> bool:
    at, tag = len(MAGIC) + 12, 0
    while at < len(dump):
        tag, _, size = struct.unpack_from(">BII", dump, at)
        at += 9 + size
    return dump.startswith(MAGIC) and tag == END and at == len(dump)


def limit_files() -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))


def children(service: Service) -> list[str]:
    found = subprocess.run(["cat", *Path(f"/proc/{service.pid}/task").glob("*/children")],
                           capture_output=True, text=True, check=False)
    return found.stdout.split()


def wait_until(condition: Callable[[], object]) -> None:
    end = time.monotonic() + LIMIT_S
    while not condition():
        if time.monotonic() > end:
            raise TimeoutError
        time.sleep(0.005)


class Files(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.file = self.directory / "heap.hprof"
        self.file.write_bytes(EARLIER)

    def expect_untouched(self) -> None:
        self.assertEqual(list(self.directory.iterdir()), [self.file])
        self.assertEqual(self.file.read_bytes(), EARLIER)

    def expect_dump(self, path: Path) -> None:
        self.assertTrue(is_whole(path.read_bytes()))
        self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o600)
        self.assertEqual(set(self.directory.iterdir()), {self.file, path})

    def expect_refusal(self, result: "subprocess.CompletedProcess[bytes]", words: str) -> None:
        self.assertEqual(result.returncode, 1)
        self.assertIn(words, result.stderr.decode())
        self.expect_untouched()

    def test_is_private_and_replaces_an_earlier_one(self) -> None:
        with Service(NATIVE, umask=0, cwd=self.directory) as service:
            service.do("dump heap.hprof")
            self.expect_dump(self.file)
        with Service(NATIVE, cwd="/") as service:
            self.file.write_bytes(EARLIER)
            self.file.chmod(0o666)
            self.assertIn(b"Wrote", service.dump("heap.hprof", umask=0, cwd=self.directory).stdout)
            self.expect_dump(self.file)

    def test_goes_to_a_pipe_and_through_a_link(self) -> None:
        link = self.directory / "link"
        link.symlink_to(self.file)
        with Service(NATIVE) as service:
            self.assertTrue(is_whole(service.dump("-").stdout))
            service.dump(link)
        self.assertTrue(link.is_symlink())
        self.expect_dump(link)

    def test_bad_paths_and_a_full_disk(self) -> None:
        cases = [(f"{self.directory}/none/x", "ENOENT", "No such file"),
                 (f"{self.directory}", "EISDIR", "Is a directory"),
                 (f"{self.file}/x", "ENOTDIR", "Not a directory"),
                 (f"{self.directory}/{'x' * 300}", "ENAMETOOLONG", "too long"),
                 ("", "ENOENT", "No such file"), ("/dev/full", "ENOSPC", "No space left")]
        with Service(NATIVE) as service:
            for path, error, words in cases:
                self.assertRegex(service.ask(f"dump {path}"), f"^{error}: pgc_heap_dump: .*{words}")
                self.expect_refusal(service.dump(path, check=False), words)

    def test_limit_on_the_size_of_files(self) -> None:
        with Service(NATIVE, preexec_fn=limit_files) as service:
            self.assertRegex(service.ask(f"dump {self.file}"), "^EFBIG")
            self.expect_refusal(service.dump(self.file, check=False, preexec_fn=limit_files),
                                "too large")
            service.dump(self.file)
            self.expect_dump(self.file)

    def test_reader_of_a_pipe_goes_away(self) -> None:
        pipe = self.directory / "pipe"
        os.mkfifo(pipe)
        with Service(NATIVE) as service, subprocess.Popen(["head", "-c0", pipe]):
            service.do("hang")
            self.assertRegex(service.ask(f"dump {pipe}"), "^EPIPE")

    def test_killed_command_and_killed_copy(self) -> None:
        with Service(NATIVE) as service:
            service.do("hang")
            for kills_copy in False, True:
                with subprocess.Popen([PAGEGC, "dump", service.pid, self.file],
                                      stderr=subprocess.PIPE) as command:
                    wait_until(lambda: children(service))
                    os.kill(int(children(service)[0]) if kills_copy else command.pid,
                            signal.SIGKILL)
                    self.assertEqual(b"was killed" in command.communicate()[1], kills_copy)
                wait_until(lambda: not children(service))
                self.expect_untouched()

    def fill(self, service: Service) -> str:
        with service:
            self.assertRegex(service.ask("fill"), "heap-max|^full$")
        return str(service.errors)

    def test_dump_on_oom(self) -> None:
        for collector in "sticky", "serial", "parallel", "cms", "g1", "z":
            service = Service(NATIVE, stderr=subprocess.PIPE, cwd=self.directory,
                              options=f"collector={collector},heap-max=16m,dump-on-oom=oom-%p")
            path = self.directory / f"oom-{service.pid}"
            self.assertEqual(self.fill(service).count(f"the heap dump is in {path}\n"), 1)
            self.expect_dump(path)
            self.assertGreater(path.stat().st_size, 4 << 20)
            path.unlink()

    def test_dump_on_oom_into_a_directory_under_libgc(self) -> None:
        service = Service(*CLIENT, stderr=subprocess.PIPE,
                          options=f"heap-max=16m,dump-on-oom={self.directory}")
        self.fill(service)
        self.expect_dump(self.directory / f"pagegc-{service.pid}.hprof")

    def test_dump_on_oom_that_fails(self) -> None:
        options = f"heap-max=16m,dump-on-oom={self.file}"
        self.assertRegex(self.fill(Service(NATIVE, options=options, stderr=subprocess.PIPE,
                                           preexec_fn=limit_files)), "no heap dump: .*too large")
        reader, writer = os.pipe()
        os.close(reader)
        self.fill(Service(NATIVE, options=options, stderr=writer, preexec_fn=limit_files))
        os.close(writer)
        self.expect_untouched()

    def test_bad_option_is_refused_at_the_start(self) -> None:
        result = subprocess.run([NATIVE], capture_output=True, text=True, check=False,
                                env={"PAGEGC_OPTIONS": f"dump-on-oom={self.directory}/none/x"})
        self.assertRegex(result.stdout, "option dump-on-oom: .*none/x.*No such file")


if __name__ == "__main__":
    unittest.main()
