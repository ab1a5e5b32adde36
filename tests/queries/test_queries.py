#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""test_queries.py BUILD [CASE...]: pagegc histo, path and collect, on processes that it starts."""
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(sys.argv.pop(1)).resolve()
PAGEGC = BUILD / "pagegc"
PROGRAMS = BUILD / "tests/queries"
SUBJECT = PROGRAMS / "subject"
COLLECTORS = ["sticky", "serial", "parallel", "cms", "g1", "z"]
ODD_NAME = r"a\x0a\x1b[2J\x5c b\xc3\xa9"
NOBODY = 65534
LIMIT_S = 60

Word = str | int | Path
needs_root = unittest.skipUnless(os.geteuid() == 0, "needs root")


def run(*words: Word, user: int | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run([str(word) for word in words], capture_output=True, text=True,
                          timeout=LIMIT_S, user=user, group=user, check=False)


def await_condition(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + LIMIT_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.002)


def proc(pid: int, name: str) -> Path:
    return Path(f"/proc/{pid}/{name}")


def state_of(pid: int) -> str:
    return proc(pid, "stat").read_text().rpartition(")")[2].split()[0]


def children_of(pid: int) -> list[int]:
    return [int(word) for word in run("pgrep", "-P", pid).stdout.split()]


def thread_count(pid: int) -> int:
    return len(os.listdir(proc(pid, "task")))


class Subject:
    """A program that prints a line when it is ready, and one for each that it is given."""

    def __init__(self, words: tuple[Word, ...], options: str, user: int | None) -> None:
        self.process = subprocess.Popen(
            [str(word) for word in words], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            text=True, env=os.environ | {"PAGEGC_OPTIONS": options}, user=user, group=user,
            start_new_session=True)
        self.pid = self.process.pid
        self.listen()

    def listen(self) -> int:
        assert self.process.stdout
        return int(self.process.stdout.readline())

    def tell(self, order: str) -> int:
        print(order, file=self.process.stdin, flush=True)
        return self.listen()

    def end(self) -> None:
        with self.process:
            if self.process.returncode is None:
                os.killpg(self.pid, signal.SIGKILL)


class QueryTest(unittest.TestCase):
    def start(self, *words: Word, options: str = "", user: int | None = None) -> Subject:
        subject = Subject(words or (SUBJECT,), options, user)
        self.addCleanup(subject.end)
        return subject

    def directory(self) -> Path:
        path = Path(self.enterContext(tempfile.TemporaryDirectory()))
        path.chmod(0o755)
        return path

    def ask(self, *words: Word) -> str:
        result = run(PAGEGC, *words)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def refused(self, reason: str, *words: Word, status: int = 1) -> None:
        result = run(PAGEGC, *words)
        self.assertIn(reason, result.stderr)
        self.assertEqual((result.returncode, result.stdout), (status, ""))

    def histo(self, *words: Word) -> dict[str, list[int]]:
        rows = re.findall(r"^((?: +[-+]?\d+)+)  (.*)$", self.ask("histo", *words), re.MULTILINE)
        return {name: [int(word) for word in figures.split()] for figures, name in rows}

    def check_sessions(self, pid: int, count: int = 1000) -> None:
        self.assertEqual(self.histo(pid)["session"][0], count)

    def check_path(self, pid: int, name: str, root: str, *steps: str) -> None:
        """The commonest root, and the lines of its commonest path."""
        found = re.search(r"^Root: (.*)\n  Path to .*\n((?:   .*\n)+)", self.ask("path", pid, name),
                          re.MULTILINE)
        assert found
        self.assertRegex(found[1], root)
        self.assertEqual([" ".join(line.split()) for line in found[2].splitlines()], list(steps))

    def check_session_path(self, pid: int, root: str = "in sessions$") -> None:
        self.check_path(pid, "session", root, "1000 session; linked to each other by offset 0")


class Answers(QueryTest):
    def test_each_collector(self) -> None:
        for collector in COLLECTORS:
            with self.subTest(collector):
                subject = self.start(options=f"collector={collector}")
                rows = self.histo(subject.pid)
                size = 16 if collector == "sticky" else 32
                self.assertEqual(rows["session"], [1000, 1000 * size])
                self.assertEqual(rows["(bytes:112)"], [1000, 112000])
                self.assertEqual([rows[name][0] for name in ("node", "user", "value", "cached")],
                                 [1023, 1007, 1, 1])
                self.assertNotIn("garbage", rows)
                self.check_session_path(subject.pid)
                self.assertEqual(subject.tell("full collections"), 0)
                self.assertIn("MiB in use", self.ask("collect", subject.pid))
                self.assertEqual(subject.tell("full collections"), 1)
                self.check_session_path(subject.pid)

    def test_rows_are_ordered_and_add_up(self) -> None:
        pid = self.start().pid
        rows = list(self.histo(pid).values())
        sizes = [row[1] for row in rows]
        self.assertEqual(sizes, sorted(sizes, reverse=True))
        total = f"Total: {sum(row[0] for row in rows)} objects, {sum(sizes)} bytes"
        self.assertIn(total, self.ask("histo", "-n", 2, pid).splitlines()[3])

    def test_growth_since_a_file(self) -> None:
        subject, saved = self.start(), self.directory() / "saved"
        saved.write_text(self.ask("histo", subject.pid))
        for total in 2000, 3000:
            subject.tell("grow")
            rows = self.histo("--since", saved, subject.pid)
            self.assertEqual({name: row for name, row in rows.items() if row[0]},
                             {"(bytes:112)": [1000, 112000, total, total * 112],
                              "session": [1000, 16000, total, total * 16]})
            saved.write_text(self.ask("histo", "--since", saved, subject.pid))
        saved.write_text(self.ask("histo", "-n", 3, subject.pid))
        self.refused("lacks some rows", "histo", "--since", saved, subject.pid)
        self.refused("is not the output of", "histo", "--since", "/dev/null", subject.pid)
        self.assertEqual(self.histo(subject.pid, "10ms")["session"], [0, 0, 3000, 48000])

    def test_an_edited_file(self) -> None:
        pid, saved = self.start().pid, self.directory() / "saved"
        text = self.ask("histo", pid)
        for edited in (text.replace("\n", " \r\n"), text.replace("\n", "\n\n"),
                       re.sub(" +", " ", text), re.sub("  +", "\t", text),
                       f"Monday, C++ Types\n{text}a note\n", "\ufeff" + text):
            saved.write_text(edited)
            self.assertEqual(self.histo("--since", saved, pid)["session"], [0, 0, 1000, 16000])
        for reason, edited in (("a second count", text + text),
                               ("figures were changed", text.replace(" 16000 ", " 1600 ")),
                               ("not a row", text.replace(" 16000 ", " 16,000 "))):
            saved.write_text(edited)
            self.refused(reason, "histo", "--since", saved, pid)

    def test_shapes_of_paths(self) -> None:
        pid = self.start().pid
        self.check_path(pid, "node", "in tree$",
                        "1023 node; linked to each other by offsets 0 and 8")
        self.check_path(pid, "bead", "in ring$", "1 link, by offset 0",
                        "500 box, by offset 8; and on through link to more of these", "500 bead")
        self.check_path(pid, "user", "in table, and 999 more like it$", "1000 user")
        self.assertRegex(self.ask("path", pid, "user"), r"Root: a handle.*\n  Path to 7 objects")
        self.assertIn("Other roots: 7 objects (0.7%)", self.ask("path", "-n", 1, pid, "user"))
        self.check_path(pid, "treasure", "in maze$",
                        "... by paths that are too long or varied to list",
                        "1 turn 0, by offset 0", "1 treasure")
        self.check_path(pid, "value", "in keys$", "1 key, as the key of an ephemeron", "1 value")
        self.check_path(pid, "cached", "in cache$", "1 pgc_ref, as a soft reference", "1 cached")
        self.check_path(pid, "passed", "in cursor, pointing just past the object$", "1 passed")

    def test_names(self) -> None:
        pid = self.start().pid
        self.assertEqual(self.histo(pid)[ODD_NAME], [1, 16])
        for name in ODD_NAME, "a\n\033[2J\\ b\xe9":
            self.check_path(pid, name, "in oddity$", "1 " + ODD_NAME)
        for name in "(bytes:112)", "bytes:112", "Bytes", "(bytes)":
            self.check_path(pid, name, "in sessions$",
                            "1000 session, by offset 8; linked to each other by offset 0",
                            "1000 (bytes:112)")
        self.refused("Similar names:\n  session\n", "path", pid, "struct Session")
        self.refused('no live object of the type "garbage"', "path", pid, "garbage")

    def test_symbols_of_other_files(self) -> None:
        self.check_session_path(self.start(PROGRAMS / "subject-static").pid)
        pid = self.start(PROGRAMS / "subject-stripped").pid
        address = re.findall(r"^0*(\w+) b sessions$", run("nm", SUBJECT).stdout, re.MULTILINE)[0]
        self.check_session_path(pid, rf"subject-stripped\+0x{address}$")
        self.check_path(pid, "user", "and 999 more like it$", "1000 user")
        copy = Path(shutil.copy(SUBJECT, self.directory() / "a program"))
        pid = self.start(copy).pid
        copy.unlink()
        self.check_session_path(pid)

    def test_libgc(self) -> None:
        pid = self.start(PAGEGC, "run", "--", PROGRAMS / "client").pid
        rows = self.histo(pid)
        self.assertEqual([rows[name][0] for name in ("(normal:32)", "(atomic:208)")], [2000, 2000])
        self.check_path(pid, "atomic:208", "in backlog$",
                        "2000 (normal:32), by offset 8; linked to each other by offset 0",
                        "2000 (atomic:208)")
        self.check_path(pid, "normal:160", "^uncollectable objects",
                        "30 (uncollectable:48), by offset 0", "30 (normal:160)")
        self.ask("collect", pid)
        pid = self.start(PAGEGC, "run", "--", PROGRAMS / "client", "disabled").pid
        self.refused("has disabled collections", "collect", pid)

    def test_bad_arguments(self) -> None:
        self.refused("a PID is needed", "histo", status=2)
        self.refused("PID must be a number", "collect", "12 13", status=2)
        self.refused("INTERVAL must be", "histo", os.getpid(), "soon", status=2)
        self.refused("a PID and a TYPE", "path", os.getpid(), status=2)
        self.refused("2047 bytes at most", "path", os.getpid(), "x" * 3000, status=2)
        self.refused("usage: pagegc path", "path", "--what", status=2)
        self.refused("usage: pagegc doctor", "doctor", "who", status=2)
        self.refused("usage: pagegc options", "options", "all", status=2)

    def test_every_command_has_help(self) -> None:
        commands = re.findall(r"^  (\S+)", self.ask("--help"), re.MULTILINE)
        self.assertIn("doctor", commands)
        for command in commands:
            self.assertIn(f"usage: pagegc {command}", self.ask(command, "--help"))


class Channel(QueryTest):
    def test_nothing_is_kept(self) -> None:
        pid = self.start(options="collector=serial").pid
        await_condition(lambda: thread_count(pid) == 1)
        descriptors = os.listdir(proc(pid, "fd"))
        self.check_sessions(pid)
        await_condition(lambda: thread_count(pid) == 1)
        self.assertEqual(os.listdir(proc(pid, "fd")), descriptors)
        self.assertEqual(children_of(pid), [])

    def test_no_wait_is_disturbed(self) -> None:
        waiter = self.start(PROGRAMS / "waiter")
        await_condition(lambda: run(PAGEGC, "collect", waiter.pid).returncode != 0)
        self.assertEqual(waiter.process.wait(LIMIT_S), 0)

    def test_programs_that_never_wait_or_never_wake(self) -> None:
        for order, times in (("churn malloc", 10), ("collect for ever", 2), ("spin", 3),
                             ("deadlock", 3), ("end main thread", 3), ("daemonize", 3)):
            with self.subTest(order):
                # With no stacks to reuse, each new thread calls malloc.
                subject = self.start("env", "GLIBC_TUNABLES=glibc.pthread.stack_cache_size=0",
                                     SUBJECT)
                subject.tell(order)
                for _ in range(times):
                    self.assertEqual(self.histo(subject.pid)["node"][0], 1023)
                subject.end()

    def test_the_program_keeps_its_signal(self) -> None:
        subject = self.start()
        subject.tell("take signal")
        self.check_sessions(subject.pid)
        os.kill(subject.pid, signal.SIGPWR)
        self.assertEqual(subject.tell("power failures"), 1)
        self.check_sessions(self.start(options="stop-signal=40").pid)

    def test_a_forked_child(self) -> None:
        subject = self.start()
        self.check_sessions(subject.pid)
        self.check_sessions(subject.tell("fork"), 2000)
        self.check_sessions(subject.pid)

    def test_many_commands_at_once(self) -> None:
        pid = self.start().pid
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.check_sessions, [pid] * 24))

    def test_a_killed_command(self) -> None:
        subject = self.start(options="collector=serial")
        for _ in range(200):
            subject.tell("grow")
        descriptors = os.listdir(proc(subject.pid, "fd"))
        with subprocess.Popen([PAGEGC, "path", str(subject.pid), "session"],
                              stdout=subprocess.DEVNULL) as command:
            await_condition(lambda: bool(children_of(subject.pid)) or command.poll() is not None)
            command.kill()
        await_condition(lambda: thread_count(subject.pid) == 1)
        self.assertEqual(os.listdir(proc(subject.pid, "fd")), descriptors)
        self.assertEqual(children_of(subject.pid), [])
        self.check_sessions(subject.pid, 201000)

    def test_a_container(self) -> None:
        unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount", "--net"]
        if run(*unshare, "true").returncode:
            self.skipTest("needs user namespaces")
        # Its root is read-only, has no /proc or /tmp, and is nowhere to be seen from outside.
        script = """mount -t tmpfs none "$0"; cd "$0"; mkdir usr old; mount --rbind /usr usr
            ln -s usr/lib usr/lib64 .; cp "$1" service; mount -o remount,ro,bind "$0"
            /sbin/pivot_root . old; exec /service"""
        outer = self.start(*unshare, "sh", "-ec", script, self.directory(),
                           PROGRAMS / "subject-static")
        pid, = children_of(outer.pid)
        self.assertEqual(outer.tell("id"), 1)
        self.assertRegex(proc(pid, "mounts").read_text(), r"(?m)^\S+ / tmpfs ro\b")
        self.check_sessions(pid)
        self.check_session_path(pid, r" /service\+0x\w+, in sessions$")
        self.ask("collect", pid)
        self.assertIn("another PID namespace", run(*unshare, PAGEGC, "histo", pid).stderr)


class Refusals(QueryTest):
    def test_dead_and_foreign(self) -> None:
        other = self.start("sh", "-c", "echo 0; read x; echo 0; read x")
        self.refused("has no pagegc heap", "histo", other.pid)
        self.assertEqual(other.tell(""), 0)
        self.refused("has no pagegc heap", "collect", self.start(PROGRAMS / "client").pid)
        other.process.kill()
        await_condition(lambda: state_of(other.pid) == "Z")
        self.refused("has ended", "histo", other.pid)
        other.process.wait()
        self.refused("there is no process", "histo", other.pid)

    def test_another_version(self) -> None:
        script = ("import mmap, os, sys\nfile = os.memfd_create(sys.argv[1])\n"
                  "os.ftruncate(file, 1)\nkept = mmap.mmap(file, 1)\nprint(0, flush=True)\n"
                  "input()\nprint(0, flush=True)")
        for name in "pagegc-counters", "pagegc-doorbell-999-30":
            other = self.start(sys.executable, "-c", script, name)
            self.refused("another version", "histo", other.pid)
            self.assertEqual(other.tell(""), 0)

    def test_only_nameless_pipes_are_opened(self) -> None:
        script = """import ctypes, mmap, os, signal, sys
os.mkfifo(sys.argv[1])
pipe, file = os.open(sys.argv[1], os.O_RDWR), os.memfd_create("pagegc-doorbell-1-30")
os.ftruncate(file, 1)
kept, info = mmap.mmap(file, 1), (ctypes.c_uint64 * 16)()
signal.signal(30, lambda *_: None)
print(0, flush=True)
ctypes.CDLL(None).sigwaitinfo((ctypes.c_uint64 * 16)(1 << 29), info)
os.memfd_create(f"pagegc-query-{info[3]:x}-{pipe}-{pipe}-{pipe}")
input()
os.write(pipe, b".")
print(len(os.read(pipe, 4096)), flush=True)"""
        other = self.start(sys.executable, "-c", script, self.directory() / "named")
        self.refused("is damaged", "collect", other.pid)
        self.assertEqual(other.tell(""), 1)

    def test_stopped(self) -> None:
        subject = self.start()
        subject.process.send_signal(signal.SIGSTOP)
        await_condition(lambda: state_of(subject.pid) == "T")
        self.refused("is stopped by a signal", "histo", subject.pid)
        subject.process.send_signal(signal.SIGCONT)
        self.check_sessions(subject.pid)

    def test_no_answer(self) -> None:
        starved, deaf = self.start(), self.start()
        starved.tell("use up descriptors")
        deaf.tell("drop handler")
        locked = self.start(PAGEGC, "run", "--", PROGRAMS / "client", "locked")
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda reason, subject: self.refused(reason, "histo", subject.pid),
                          ["does not answer"] * 2 + ["is busy"], [starved, deaf, locked]))
        self.assertEqual([starved.tell("id"), deaf.tell("id")], [starved.pid, deaf.pid])

    @needs_root
    def test_only_the_owner_and_root(self) -> None:
        directory = self.directory()
        command = shutil.copy(PAGEGC, directory)
        program = Path(shutil.copy(PROGRAMS / "subject-static", directory))
        own, others, dropped = (self.start(program, user=user) for user in (NOBODY, 1, None))
        dropped.tell("drop privilege")
        privileged = Path(shutil.copy(program, directory / "set-user-ID"))
        shutil.chown(privileged, 1, NOBODY)
        privileged.chmod(0o4750)
        self.assertIn("in sessions", run(command, "path", own.pid, "session", user=NOBODY).stdout)
        for subject in others, dropped, self.start(privileged, user=NOBODY):
            result = run(command, "collect", subject.pid, user=NOBODY)
            self.assertIn("only its owner or root", result.stderr)
            self.assertEqual(subject.tell("full collections"), 0)
            self.check_sessions(subject.pid)


if __name__ == "__main__":
    unittest.main()
