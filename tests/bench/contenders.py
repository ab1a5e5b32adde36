#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Building a workload for pagegc or a peer, running it once, and reading its figures."""
import functools
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

CHECKOUT = Path(__file__).resolve().parents[2]
JAVA = os.path.join(os.environ["JAVA_HOME"], "bin/java") if os.environ.get("JAVA_HOME") else "java"
JVM_HEADERS: dict[str, list[str]] = {"": [], "-compact": ["-XX:+UseCompactObjectHeaders"]}
JVM_COLLECTORS = {
    f"jvm-{name.lower()}{suffix}": [f"-XX:+Use{name}GC"] + flags
    for name in ("Serial", "Parallel", "G1", "Z", "Shenandoah")
    for suffix, flags in JVM_HEADERS.items()
}
NARROW = "pagegc-narrow"
MALLOC = "malloc"
# The programs that know when each object dies.
FREE_BY_HAND = {"trees", "cache", "splay"}
# The programs that keep plain pointers in arrays.
ONLY_WIDE = {"shapes"}
LIBGC_MODES: dict[str, dict[str, str]] = {
    "boehm": {}, "boehm-incremental": {"GC_ENABLE_INCREMENTAL": "1"},
}
# Settings that the caller happens to have would tilt the comparison.
SETTINGS = re.compile(r"PAGEGC_OPTIONS|GC_.*|JAVA_TOOL_OPTIONS|(JDK)?_JAVA_OPTIONS")
# The phases of pagegc's log that the program `workers` is run for.
PHASES = {"Marking Phase": "mark_ms", "Evacuate": "copy_ms"}
EXIT_OUT_OF_MEMORY = 3  # of the workloads, and of HotSpot
OUT_OF_MEMORY = "out of memory"
UNABLE = "-"

Figures = dict[str, float]
Outcome = Figures | str  # or why the run failed


@dataclass
class Case:
    program: str
    arguments: list[int]
    heap_mib: int | None = None  # None: whatever the contender chooses
    live_mib: float = 0
    checksum: int | None = None  # None: the first run's, which the others must then match
    limit_s: int = 180
    subcommand: str = ""  # goes before the arguments

    def words(self) -> list[str]:
        return [*self.subcommand.split(), *map(str, self.arguments)]


def is_pagegc(contender: str) -> bool:
    return contender.partition(":")[0] in ("pagegc", NARROW)


def is_known(contender: str) -> bool:
    return is_pagegc(contender) or contender in (*JVM_COLLECTORS, *LIBGC_MODES, MALLOC)


def is_peer(contender: str) -> bool:
    """malloc is only a line of reference: it collects nothing, and has no limit."""
    return not is_pagegc(contender) and contender != MALLOC


def can_run(contender: str, case: Case) -> bool:
    if contender == MALLOC:
        return case.program in FREE_BY_HAND
    if case.subcommand == "fibers" and not is_pagegc(contender):
        return False
    return not (contender.startswith(NARROW) and case.program in ONLY_WIDE)


def in_turn(contenders: list[str], turn: int) -> list[str]:
    """A run pays for the memory that the one before it freed, so places and neighbours change."""
    count = len(contenders)
    laps, shift = divmod(turn, count)
    # A balanced Latin square: 0, 1, -1, 2, -2. A mere rotation would keep the neighbours.
    offsets = [(place + 1) // 2 * (1 if place % 2 else -1) for place in range(count)]
    order = [contenders[(shift + offset) % count] for offset in offsets]
    return order[::-1] if laps % 2 else order


@functools.cache
def built(build: Path, name: str) -> Path:
    target = build / "bench" / name
    # Under emulation, make takes a long time even to find that there is nothing to do.
    if "PAGEGC_GUEST" in os.environ and (CHECKOUT / target).exists():
        return CHECKOUT / target
    make = ["make", "-s", "--no-print-directory", f"O={build}", str(target)]
    if subprocess.call(make, cwd=CHECKOUT, close_fds=False) != 0:  # the job server's pipe
        sys.exit(f"compare: cannot build {target}")
    return CHECKOUT / target


def launcher(contender: str, case: Case, build: Path) -> tuple[list[str], dict[str, str]]:
    """The command without the case's arguments, and what to add to the environment."""
    heap = case.heap_mib
    if contender in JVM_COLLECTORS:
        return [
            JAVA, *JVM_COLLECTORS[contender], "-XX:+ExitOnOutOfMemoryError",
            *([f"-Xms{heap}m", f"-Xmx{heap}m", "-XX:+UseTransparentHugePages"] if heap else []),
            "-Xlog:disable", "-cp", str(built(build, "java/Workloads.class").parent),
            "Workloads", case.program,
        ], {}
    if contender in LIBGC_MODES:
        sizes = {"GC_INITIAL_HEAP_SIZE": f"{heap - 1}M",
                 "GC_MAXIMUM_HEAP_SIZE": f"{heap}M"} if heap else {}
        return [str(built(build, f"boehm/{case.program}"))], sizes | LIBGC_MODES[contender]
    if contender == MALLOC:
        return [str(built(build, f"malloc/{case.program}"))], {}
    limits = f"heap-min={heap}m,heap-max={heap}m," if heap else ""
    options = (limits + contender.partition(":")[2]).rstrip(",")
    variant = "narrow/" * contender.startswith(NARROW) + "cards/" * ("barrier=software" in options)
    return ([str(built(build, variant + case.program))],
            {"PAGEGC_OPTIONS": options} if options else {})


def phase_medians(log: str) -> Figures:
    times = defaultdict(list)
    for name, ms in re.findall(rf"\) +({'|'.join(PHASES)}):? ([\d.]+)ms", log):
        times[PHASES[name]].append(float(ms))
    return {key: median(values) for key, values in times.items()}


def measure(contender: str, case: Case, build: Path) -> Outcome:
    """The figures that one run prints, with its CPU time and peak memory."""
    command, settings = launcher(contender, case, build)
    environment = {key: value for key, value in os.environ.items() if not SETTINGS.fullmatch(key)}
    started = time.monotonic()
    process = subprocess.Popen(["timeout", "--foreground", "-s", "KILL", str(case.limit_s),
                                *command, *case.words()],
                               env=environment | settings, stdout=subprocess.PIPE, text=True)
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode == EXIT_OUT_OF_MEMORY:
        return OUT_OF_MEMORY
    if process.returncode and time.monotonic() - started >= case.limit_s:
        return f"over {case.limit_s} s"
    # With log=stdout, the result is one line among others.
    result = re.search(r"^checksum=(\d+)(.*)", output, re.MULTILINE)
    if process.returncode or not result:
        return f"status {process.returncode}"
    if case.checksum is None:
        case.checksum = int(result[1])
    if int(result[1]) != case.checksum:
        sys.exit(f"compare: {case.program} {' '.join(case.words())}: the checksum "
                 f"on {contender} is {result[1]}, not {case.checksum}")
    printed = {key: float(value) for key, value in re.findall(r"(\w+)=(\S+)", result[2])}
    used = {"cpu_s": usage.ru_utime + usage.ru_stime, "rss_mib": usage.ru_maxrss / 1024}
    return used | printed | phase_medians(output)
