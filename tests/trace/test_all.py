#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""test_all.py BUILD: pagegc-trace --all, which has to run in scripts/guest."""
import os
import shutil
import signal
import sys
import time
from pathlib import Path

from tracing import (PROGRAMS, SCRIPTED, TRACER, TracerTest, Word, java, logged_pauses,
                     logged_safepoints, run_tests)

BREAKPOINT = b"\xcc"


def container(directory: Path) -> list[Word]:
    """Its own PID and mount namespaces, and the program on an overlay that nobody else sees."""
    return ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c",
            'mount -t overlay -o "lowerdir=$0/image:$0/empty" none "$0/root" &&'
            'exec "$0/root/scripted" "$@"', directory]


def has_breakpoint(pid: int) -> bool:
    """Whether the tracer has changed a byte of the program's code to a breakpoint."""
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    line = next(line for line in maps if " r-xp " in line)
    start, end = (int(address, 16) for address in line.split()[0].split("-"))
    with open(f"/proc/{pid}/mem", "rb", 0) as memory, open(f"/proc/{pid}/exe", "rb") as file:
        running = os.pread(memory.fileno(), end - start, start)
        original = os.pread(file.fileno(), end - start, int(line.split()[2], 16))
    return running.count(BREAKPOINT) > original.count(BREAKPOINT)


def await_probes(tracer: int, pid: int) -> None:
    """The breakpoint comes a moment before its handler, and then the tracer goes back to sleep."""
    while not has_breakpoint(pid) or "poll" not in Path(f"/proc/{tracer}/wchan").read_text():
        time.sleep(0.05)


def only_child(pid: int) -> int:
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


class WholeMachine(TracerTest):
    def test_every_process(self) -> None:
        for name in ("image", "empty", "root"):
            (self.directory / name).mkdir()
        shutil.copy(SCRIPTED, self.directory / "image")
        newcomer = shutil.copy(SCRIPTED, self.directory)
        jvm_log = self.directory / "jvm.log"
        jvm = self.start(*java("Serial", jvm_log, "-Xint", "-XX:+UnlockDiagnosticVMOptions",
                               "-XX:GuaranteedSafepointInterval=0"), "1", "wait")
        veteran = self.start_waiting(SCRIPTED, "pauses", "2", "wait", "pauses", "3")
        self.read_until(jvm, "waiting")
        tracer = self.attach("--all")

        veteran.communicate()
        earlier_safepoints = len(logged_safepoints(jvm_log))
        jvm.communicate()

        dynamic = self.start(PROGRAMS / "churn", "2")
        dynamic.communicate()
        dynamic_pauses = len(logged_pauses(self.log))

        # The tracer is kept from seeing this file in time.
        tracer.send_signal(signal.SIGSTOP)
        os.waitpid(tracer.pid, os.WUNTRACED)
        late = self.start_waiting(newcomer, "pauses", "4", "wait", "pauses", "5")
        tracer.send_signal(signal.SIGCONT)
        await_probes(tracer.pid, late.pid)
        late.communicate()

        command = [*container(self.directory), "wait", "eventful"]
        twins = [self.start_waiting(*command) for _ in range(2)]
        contained = [only_child(twin.pid) for twin in twins]
        for twin, pid in zip(twins, contained):
            await_probes(tracer.pid, pid)
            twin.communicate()

        tracer.send_signal(signal.SIGINT)
        trace = self.finish(tracer)
        self.assertEqual(len(trace.pauses_of(veteran.pid)), 3)
        self.assertEqual([pause["name"] for pause in trace.pauses_of(jvm.pid)],
                         [name for name, _ in logged_safepoints(jvm_log)[earlier_safepoints:]])
        self.assertTrue(trace.pauses_of(jvm.pid))
        self.assertEqual(len(trace.pauses_of(dynamic.pid)), dynamic_pauses)
        self.assertGreaterEqual(dynamic_pauses, 2)
        self.assertEqual(len(trace.pauses_of(late.pid)), 5)
        self.assertEqual((trace.summary["missed_pauses"], trace.summary["lost_events"]), (4, 0))
        for pid in contained:
            eventful, _worker = (pause["args"] for pause in trace.pauses_of(pid))
            self.assertEqual(eventful["last_thread_name"], "laggard")
            self.assertGreater(eventful["last_thread"], pid)  # in the container it is 2

    def test_command_on_this_kernel(self) -> None:
        trace = self.finish(self.start(TRACER, "--json", self.json, "--slow", "0", SCRIPTED,
                                       "fork", "eventful", "revoked", "kmod"))
        self.assertEqual([request["args"]["barrier_faults"] for request in trace.requests], [1, 1])
        self.assertEqual([pause["args"]["threads"] for pause in trace.pauses], [1, 2, 1, 2])

    def test_write_faults_on_this_kernel(self) -> None:
        script = """for barrier in kmod-wp softdirty; do
            PAGEGC_OPTIONS=barrier=$barrier "$0" collect write; done"""
        trace = self.finish(self.start(TRACER, "--json", self.json, "--slow", "0",
                                       "sh", "-c", script, PROGRAMS / "service"))
        self.assertEqual([request["args"]["barrier_faults"] > 0 for request in trace.requests
                          if request["name"] == "write"], [True, True])


if __name__ == "__main__":
    if "PAGEGC_GUEST" not in os.environ:
        sys.exit("This test traces every process: run it in scripts/guest.")
    run_tests()
