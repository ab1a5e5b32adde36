#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""SVG for the benchmarks: the parts of a chart, and two whole ones."""
import bisect
import html
import itertools
import math

# Colours that stay apart for the colour-blind. By default the peers get the first seven.
PALETTE = ["#999999", "#e69f00", "#d55e00", "#cc79a7", "#882255", "#ddcc77", "#999933", "#0072b2",
           "#009e73", "#56b4e9", "#44aa99", "#332288", "#000000"]
WIDTH = 960

Point = tuple[float, float]


def text(x: float, y: float, words: str, anchor: str = "middle", size: int = 12) -> str:
    return (f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}">'
            f'{html.escape(words)}</text>')


def line(points: list[Point], colour: str, dashed: bool = False) -> str:
    dashes = ' stroke-dasharray="5 3"' if dashed else ""
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    dots = "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5"/>' for x, y in points)
    return (f'<g fill="{colour}"><polyline points="{path}" fill="none" stroke="{colour}" '
            f'stroke-width="2"{dashes}/>{dots}</g>')


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return (f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" '
            f'fill="{colour}"/>')


def grid_line(left: float, y: float, width: float, label: str) -> str:
    return (f'<path d="M{left} {y:.1f}h{width}" stroke="#ddd"/>' +
            text(left - 8, y + 4, label, "end"))


def brief(number: float) -> str:
    return (f"{number / 1e6:g}M" if number >= 1e6 else
            f"{number / 1e3:g}k" if number >= 1e3 else f"{number:g}")


def document(width: int, height: int, title: str, footer: str, parts: list[str]) -> str:
    markup = "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
                        f'width="{width}" font-family="sans-serif">',
                        box(0, 0, width, height, "white"),
                        text(width / 2, 22, title + " (lower is better)", size=16),
                        text(width / 2, height - 8, footer), *parts, "</svg>\n"])
    return markup.encode("ascii", "xmlcharrefreplace").decode()


def legend(colours: dict[str, str]) -> tuple[list[str], int]:
    """Its parts, and the height at which it ends."""
    parts, x, y = [], 20, 48
    for name, colour in colours.items():
        width = 36 + 7 * len(name)
        if x > 20 and x + width > WIDTH:
            x, y = 20, y + 20
        parts += [box(x, y - 10, 12, 12, colour), text(x + 17, y, name, "start")]
        x += width
    return parts, y + 10


def axis(left: int, bottom: int, width: int, height: int, most: float) -> tuple[list[str], float]:
    """Grid lines at round values from 0 to at least `most`, and the height of one unit."""
    power = 10.0 ** math.floor(math.log10(most / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= most * 0.999)
    steps = math.ceil(most / step)
    return ([grid_line(left, bottom - height * i / steps, width, brief(i * step))
             for i in range(steps + 1)], height / (steps * step))


def round_values(values: list[float]) -> list[float]:
    """Those of 1, 2, 5, 10 and so on that it takes to enclose the values."""
    series = [factor * 10.0 ** power for power in range(-6, 7) for factor in (1, 2, 5)]
    return series[bisect.bisect(series, min(values)) - 1:bisect.bisect(series, max(values)) + 1]


def colours_of(names: list[str]) -> dict[str, str]:
    return dict(zip(names, itertools.cycle(PALETTE)))


def bars(title: str, colours: dict[str, str], groups: dict[str, dict[str, float]]) -> str:
    """Ratios: a cluster for each group, with a bar for each name, and a line at 1."""
    parts, top = legend(colours)
    left, bottom, width = 55, top + 320, WIDTH - 75
    most = max([1, *(value for group in groups.values() for value in group.values())])
    grid, unit = axis(left, bottom, width, 300, most)
    parts += grid
    pitch = width / len(groups)
    bar = min(pitch * 0.8 / len(colours), 40)
    for column, (label, group) in enumerate(groups.items()):
        middle = left + pitch * (column + 0.5)
        parts.append(text(middle, bottom + 18, label))
        for place, (name, colour) in enumerate(colours.items()):
            x = middle + bar * (place - len(colours) / 2)
            parts.append(box(x, bottom - group[name] * unit, bar - 1, group[name] * unit, colour)
                         if name in group else text(x + bar / 2, bottom - 4, "×"))
    parts.append(f'<path d="M{left} {bottom - unit:.1f}h{width}" stroke="black"/>')
    return document(WIDTH, bottom + 50, title, "× marks a run that failed or cannot be made", parts)


def curves(title: str, footer: str, colours: dict[str, str], ticks: list[float],
           panels: dict[str, dict[str, list[Point]]]) -> str:
    """Three panels a row, each with its own logarithmic scale and a curve for each name."""
    parts, top = legend(colours)
    bottom = top
    for number, (label, panel) in enumerate(panels.items()):
        left, bottom = 55 + 310 * (number % 3), top + 240 + 270 * (number // 3)
        xs = {tick: left + 250 * (tick - ticks[0]) / (ticks[-1] - ticks[0]) for tick in ticks}
        marks = round_values([y for points in panel.values() for _, y in points] or [1])
        unit = 200 / math.log(marks[-1] / marks[0])
        parts += [grid_line(left, bottom - math.log(mark / marks[0]) * unit, 250, brief(mark))
                  for mark in marks]
        parts.append(text(left + 125, bottom - 212, label, size=13))
        parts += [text(x, bottom + 18, brief(tick)) for tick, x in xs.items()]
        parts += [line([(xs[x], bottom - math.log(y / marks[0]) * unit) for x, y in points],
                       colours[name]) for name, points in panel.items() if points]
    return document(WIDTH, bottom + 50, title, footer, parts)
