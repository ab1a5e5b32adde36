#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Models of how GCViewer and GCToolKit find the pauses in a log of HotSpot's.

They follow the rules in those tools' sources, for the lines that bear on pauses.
"""
import re
from dataclasses import dataclass, field

SIZES = r"\d+[KMG]->\d+[KMG]\(\d+[KMG]\)"
TIME = r"(?P<ms>\d+\.\d+)ms"
LINE = re.compile(r"\[[\d.]+s]\[(\w+) *]\[([\w,]+) *] (?:GC\((\d+)\) )?(.*)")


@dataclass
class Reading:
    pauses: list[str] = field(default_factory=list)  # their milliseconds
    complaints: list[str] = field(default_factory=list)


def split(log: str) -> list[tuple[str, ...]]:
    """Each line's level, tags, number and text."""
    lines = [LINE.fullmatch(line) for line in log.splitlines()]
    assert all(lines)
    return [line.groups("") for line in lines if line]


# What must follow each name that GCViewer knows and that a log of ours could have.
VIEWER_TAILS = {
    **{f"Pause {name}": f"{SIZES} {TIME}"
       for name in ("Young", "Mixed", "Full", "Initial Mark", "Remark", "Cleanup")},
    **{f"Pause {name}": TIME for name in ("Mark Start", "Mark End", "Relocate Start")},
    "Concurrent Cycle": r"([\d.]+ms)?",
    "Allocation Stall": r"[\d.]+ms",
    "To-space exhausted": "",
}
VIEWER_TAGS = re.compile(r"gc|gc,(start|heap|metaspace|phases).*")


def viewer_name(title: str) -> str:
    while (shorter := re.sub(r"\([^()]*\) ?", "", title)) != title:
        title = shorter
    return title.strip()


def gcviewer(log: str) -> Reading:
    reading = Reading()
    begun: dict[str, str] = {}
    for level, tags, number, text in split(log):
        if level != "info" or not VIEWER_TAGS.fullmatch(tags) or "Using" in text:
            continue
        parts = re.fullmatch(r"([-.:() A-Za-z1]+?|Allocation Stall \(\d+\))(?: (\d.*))?", text)
        if not parts or (name := viewer_name(parts[1])) not in VIEWER_TAILS:
            reading.complaints.append(text)
        elif tags == "gc,start":
            begun[number] = parts[1]
        elif begun.get(number, parts[1]) != parts[1]:
            pass  # It counts as a detail of the pause that has begun.
        elif not (tail := re.fullmatch(VIEWER_TAILS[name], parts[2] or "")):
            reading.complaints.append(text)
        elif name.startswith("Pause"):
            begun.pop(number, None)
            reading.pauses.append(tail["ms"])
    return reading


CAUSE = r"(\([1A-Za-z ,.()]+\))? *"


def toolkit_g1(log: str) -> Reading:
    """A line of CPU time publishes what is known under its number."""
    reading = Reading()
    kinds: dict[str, str] = {}
    lengths: dict[str, str] = {}
    has_begun_in_cycle: set[str] = set()
    collection = f"Pause (Young|Mixed|Initial Mark|Full) {CAUSE}"
    for _, _, number, text in split(log):
        if re.search(f"{collection}$", text):
            kinds[number] = "collection"
        elif re.search(r"Concurrent( Mark)?( Cycle)?$", text):
            kinds[number] = "cycle"
        elif re.search(r"Pause (Remark|Cleanup)$", text):
            has_begun_in_cycle.add(number)
        elif end := re.search(f"({collection}|Pause (Remark|Cleanup) ){SIZES} {TIME}", text):
            lengths[number] = end["ms"]
        elif not text.startswith("User="):
            pass
        elif kinds.get(number) == "collection":
            del kinds[number]
            reading.pauses.append(lengths[number])
        elif kinds.get(number) == "cycle" and number in has_begun_in_cycle:
            reading.pauses.append(lengths[number])
        else:
            reading.complaints.append(f"GC({number}) {text}")
    return reading


def toolkit_generational(log: str) -> Reading:
    """Pauses wait for the end of a concurrent phase, which only a line of CPU time makes."""
    reading = Reading()
    waiting: list[str] = []
    pause = phase = length = ""
    title = f"Pause ((Young|Full) {CAUSE}|(Initial Mark|Remark) ?)"
    for _, _, number, text in split(log):
        if re.search(f"{title}$", text):
            pause = number
        elif end := re.search(f"{title}{SIZES} {TIME}", text):
            length = end["ms"]
        elif re.search(r"Concurrent (Mark|Preclean|Sweep|Reset)$", text):
            if phase:
                reading.complaints.append(text)
            phase = number
        elif text.startswith("User="):
            if number == pause:
                waiting.append(length)
                pause = ""
            elif number == phase:
                phase = ""
            if not phase:
                reading.pauses += waiting
                waiting.clear()
    return reading


def gctoolkit(log: str) -> Reading:
    title = re.search(r"Using (G1|Serial|Parallel|Concurrent Mark Sweep)$", log, re.M)
    if not title:
        return Reading(complaints=["no collector that it knows"])
    return (toolkit_g1 if title[1] == "G1" else toolkit_generational)(log)
