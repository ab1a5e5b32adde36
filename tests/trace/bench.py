#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""bench.py BUILD [OPTION...]: how well the tracer agrees with the logs, and what it costs."""
import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tracing import BUILD, TRACER, Trace, Word, java, logged_pauses, logged_safepoints

CASES = Path(__file__).parents[1] / "bench/cases"


def run(command: list[Word], options: str = "") -> str:
    return subprocess.run(command, env=os.environ | {"PAGEGC_OPTIONS": options}, check=True,
                          stdout=subprocess.PIPE, text=True).stdout


def traced(command: list[Word], work: Path) -> list[Word]:
    return [TRACER, "-o", work / "lines", "--json", work / "trace.json", "--", *command]


def workload(case: str) -> tuple[list[Word], str]:
    """A case of the main benchmark: its command and options."""
    row = next(line for line in CASES.read_text().splitlines() if line.startswith(f"{case} "))
    _, heap, _, program, *arguments = row.split()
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
        run(traced([*java(collector, log), "200"], work))
        results.append(compare(f"HotSpot {collector}", logged_safepoints(log), work))
    return all(results)


def measure_overhead(case: str, rounds: int, work: Path) -> bool:
    command, options = workload(case)
    variants = {
        "plain": (command, options),
        "plain again": (command, options),
        "traced and logged": (traced(command, work), f"{options},log={work}/gc.log"),
    }
    times: dict[str, list[float]] = {name: [] for name in variants}
    for turn in range(rounds):
        names = list(variants)
        for name in names[turn % 3:] + names[:turn % 3]:
            times[name].append(float(re.findall(r"\bms=([\d.]+)", run(*variants[name]))[0]))

    print(f"{case}, {len(Trace(work / 'trace.json').pauses)} pauses a run, {rounds} rounds in "
          "rotating order; the aim is under 1%")
    print(f"{'':20} {'median ms':>10} {'least ms':>10}  median over plain in its round (95%)")
    overhead = 0.0
    for name, own in times.items():
        ratios = sorted(ms / plain - 1 for ms, plain in zip(own, times["plain"]))
        overhead = statistics.median(ratios)
        # The ranks between which a median lies, by the sign test.
        outside = max(0, round(rounds / 2 - 0.98 * rounds ** 0.5) - 1)
        print(f"{name:20} {statistics.median(own):10.1f} {min(own):10.1f}  "
              f"{overhead:+.2%} ({ratios[outside]:+.2%} to {ratios[-1 - outside]:+.2%})")
    return overhead < 0.01


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("agreement", "overhead"))
    parser.add_argument("--case", choices=("trees", "small-trees"), default="trees")
    parser.add_argument("--rounds", type=int, choices=range(6, 1000), default=30, metavar="N")
    options = parser.parse_args()
    met = True
    with tempfile.TemporaryDirectory() as directory:
        if options.only != "overhead":
            met &= measure_agreement(options.case, Path(directory))
        if options.only != "agreement":
            met &= measure_overhead(options.case, options.rounds, Path(directory))
    print("Every aim is met." if met else "An aim is missed.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
