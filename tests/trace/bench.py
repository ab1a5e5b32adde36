#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""bench.py BUILD [OPTION...]: how well the tracer agrees with the logs, and what it costs."""
import argparse
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tracing import (BUILD, PROGRAMS, SCRIPTED, TRACER, Trace, Word, java, logged_pauses,
                     logged_safepoints)

CASES = Path(__file__).parents[1] / "bench/cases"


def run(command: list[Word], options: str = "") -> str:
    return subprocess.run(command, env=os.environ | {"PAGEGC_OPTIONS": options}, check=True,
                          stdout=subprocess.PIPE, text=True).stdout


def traced(command: list[Word], work: Path) -> list[Word]:
    return [TRACER, "-o", work / "lines", "--json", work / "trace.json", "--", *command]


def workload(case: str) -> tuple[list[Word], str]:
    """A case of the main benchmark: its command and options."""
    rows = (line.split() for line in CASES.read_text().splitlines())
    _, heap, _, program, *arguments = next(row for row in rows if row[:1] == [case])
    return [BUILD / "bench" / program, *arguments], f"heap-min={heap}m,heap-max={heap}m"


def compare(name: str, logged: list[tuple[str, float]], work: Path) -> bool:
    seen = [pause["dur"] for pause in Trace(work / "trace.json").pauses]
    ours, theirs = statistics.median(seen), statistics.median(us for _, us in logged)
    agree = len(seen) == len(logged) and abs(ours - theirs) <= max(20, 0.05 * theirs)
    print(f"{name:20} {len(logged):7} {len(seen):7} {theirs:10.1f} {ours:10.1f} "
          f"{ours - theirs:+8.1f} {ours / theirs - 1:+7.1%}  {'met' if agree else 'MISSED'}")
    return agree


def measure_agreement(case: str, work: Path) -> bool:
    print("Pauses and their median length in µs; the aim is agreement within 5% or 20 µs")
    print(f"{'':20} {'logged':>7} {'traced':>7} {'log':>10} {'tracer':>10} {'difference':>16}")
    command, options = workload(case)
    log, results = work / "gc.log", []
    for collector in ("serial", "parallel"):
        log.unlink(missing_ok=True)
        run(traced(command, work), f"{options},collector={collector},log={log}")
        results.append(compare(f"pagegc {collector}", logged_pauses(log), work))
    for collector in ("Serial", "Parallel", "G1", "Z"):
        # HotSpot logs a safepoint between its last look at the clock and its last probe.
        run(traced([*java(collector, log, "-Xlog:async"), "200"], work))
        results.append(compare(f"HotSpot {collector}", logged_safepoints(log), work))
    return all(results)


@dataclass
class Overhead:
    """As shares of the plain run."""
    median: float
    low: float
    high: float
    plain_ms: float
    pauses: int


def side_by_side(command: list[Word], options: str, rounds: int, work: Path) -> Overhead:
    variants = {
        "plain": (command, options),
        "plain again": (command, options),
        "traced and logged": (traced(command, work), f"{options},log={work}/gc.log"),
    }
    times: dict[str, list[float]] = {name: [] for name in variants}
    for _ in range(rounds):
        for name in random.sample(list(variants), len(variants)):
            times[name].append(float(re.findall(r"\bms=([\d.]+)", run(*variants[name]))[0]))

    pauses = len(Trace(work / "trace.json").pauses)
    print(f"\ntrees {command[1]} {command[2]} with {options}: {pauses} pauses, {rounds} rounds")
    print(f"{'':20} {'median ms':>10} {'least ms':>10}  over plain in the same round (95%)")
    # The ranks between which a median lies, by the sign test.
    outside = max(0, round(rounds / 2 - 0.98 * rounds ** 0.5) - 1)
    for name, own in times.items():
        ratios = sorted(ms / plain - 1 for ms, plain in zip(own, times["plain"]))
        result = Overhead(statistics.median(ratios), ratios[outside], ratios[-1 - outside],
                          statistics.median(times["plain"]), pauses)
        print(f"{name:20} {statistics.median(own):10.1f} {min(own):10.1f}  "
              f"{result.median:+.2%} ({result.low:+.2%} to {result.high:+.2%})")
    return result


def idle_share(work: Path) -> float:
    """The share of a CPU that the tracer takes while its command does not pause."""
    script = 'cat /proc/$PPID/schedstat; sleep 3; cat /proc/$PPID/schedstat'
    before, after = run(traced([SCRIPTED, "exec", "/bin/sh", "-c", script], work)).splitlines()
    return (int(after.split()[0]) - int(before.split()[0])) / 3e9


def measure_overhead(case: str, rounds: int, work: Path) -> bool:
    """Few machines are steady enough to show 1%, so the cost is also added up from its parts."""
    command, options = workload(case)
    direct = side_by_side(command, options, rounds, work)
    # Little but pauses, so that what is added to each stands out.
    dense = side_by_side([command[0], "8", "1"], "stress=4", rounds, work)
    pause_ms, idle = dense.high * dense.plain_ms / dense.pauses, idle_share(work)
    estimate = pause_ms * direct.pauses / direct.plain_ms + idle
    print(f"\nA pause costs at most {pause_ms * 1000:.1f} µs more, and an idle tracer takes "
          f"{idle:.2%} of a CPU: together {estimate:.2%} of {case}. The aim is under 1%.")
    if direct.low < 0.01 <= direct.high:
        print("Side by side, the runs vary too much to confirm or refute that.")
    return direct.low < 0.01 and estimate < 0.01


def measure_marks(rounds: int, work: Path) -> None:
    command: list[Word] = [PROGRAMS / "service", "marks"]
    print(f"\nThe two marks of an empty request, in ns: the median of {rounds} rounds")
    for name, words in (("plain", command), ("traced", traced(command, work))):
        times = [float(re.findall(r"\bns=([\d.]+)", run(words))[0]) for _ in range(rounds)]
        print(f"{name:20} {statistics.median(times):10.1f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("agreement", "overhead", "marks"))
    parser.add_argument("--case", choices=("trees", "small-trees"), default="trees")
    parser.add_argument("--rounds", type=int, choices=range(6, 1000), default=12, metavar="N")
    options = parser.parse_args()
    met = True
    with tempfile.TemporaryDirectory() as directory:
        if options.only in (None, "agreement"):
            met &= measure_agreement(options.case, Path(directory))
        if options.only in (None, "overhead"):
            met &= measure_overhead(options.case, options.rounds, Path(directory))
        if options.only in (None, "marks"):
            measure_marks(options.rounds, Path(directory))
    if not met:
        print("An aim is missed.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
