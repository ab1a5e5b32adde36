#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The arithmetic of a comparison, and its tables in Markdown."""
from statistics import geometric_mean

from contenders import Outcome, is_pagegc, is_peer

MEAN = "geometric mean"

Results = dict[str, dict[str, Outcome]]  # by case, and then by contender
Grid = dict[str, dict[str, float | str]]  # the same for one figure; text says why there is none


def pick(results: Results, key: str) -> Grid:
    """One figure, for the cases in which some contender has it."""
    return {case: {name: outcome if isinstance(outcome, str) else outcome[key]
                   for name, outcome in row.items()}
            for case, row in results.items()
            if any(key in outcome for outcome in row.values() if not isinstance(outcome, str))}


def numbers(grid: Grid) -> dict[str, dict[str, float]]:
    return {case: {name: cell for name, cell in row.items() if not isinstance(cell, str)}
            for case, row in grid.items()}


def quotient(above: float | str, below: float | str) -> float | str:
    return above if isinstance(above, str) else "-" if isinstance(below, str) else above / below


def with_summary(ratios: Grid) -> Grid:
    """A contender that lacks a case gets no mean, which would leave out its worst result."""
    summary: Grid = {MEAN: {}, "worst": {}}
    for name in next(iter(ratios.values()), {}):
        column = [row[name] for row in numbers(ratios).values() if name in row]
        is_whole = len(column) == len(ratios)
        summary[MEAN][name] = geometric_mean(column) if is_whole else "-"
        summary["worst"][name] = max(column) if is_whole else "-"
    return ratios | summary if ratios else {}


def to_best_peer(grid: Grid) -> Grid:
    """Each figure over the lowest of a peer in its case; with no peers, over the first one."""
    ratios: Grid = {}
    for case, row in grid.items():
        peers = [name for name in row if is_peer(name)] or list(row)[:1]
        finished = [cell for name, cell in numbers(grid)[case].items() if name in peers]
        best: float | str = min(finished) if finished else "-"
        ratios[case] = {name: quotient(cell, best) for name, cell in row.items()}
    return with_summary(ratios)


def summary_line(title: str, ratios: Grid) -> str:
    """Of the result of to_best_peer, for those of pagegc's contenders that ran every case."""
    means = numbers(ratios).get(MEAN, {})
    parts = [f"`{name}` {mean:.2f} (worst {ratios['worst'][name]:.2f})"
             for name, mean in means.items() if is_pagegc(name)]
    return f"{title}, {MEAN}: {', '.join(parts)}.\n\n" if parts else ""


def table(title: str, grid: Grid, digits: int) -> str:
    if not grid:
        return ""
    rows = [["", *(name.replace("|", r"\|") for name in next(iter(grid.values())))]]
    rows += [[case, *(cell if isinstance(cell, str) else f"{cell:,.{digits}f}"
                      for cell in row.values())] for case, row in grid.items()]
    first, *widths = (max(3, *map(len, column)) for column in zip(*rows))
    rows.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    lines = (" | ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)
    return f"## {title}\n\n" + "".join(f"| {line} |\n" for line in lines) + "\n"
