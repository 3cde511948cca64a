"""Draws results that `./dev bench --save` wrote, as one SVG on stdout.

Every speed is a bar from 1, on one logarithmic scale, so that a loss is as long as the same win.
Where files hold the same figure, the last one counts.
"""

from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from report import speed_digits

Json = Mapping[str, Any]

COLUMNS = 6
MARGIN, NAME_WIDTH, CELL_WIDTH, LINE_HEIGHT = 12, 130, 124, 17
WIDTH = 2 * MARGIN + NAME_WIDTH + COLUMNS * CELL_WIDTH
LONGEST_BAR, LARGEST_FACTOR = 52, 4

VERDICTS = {
    "met": "target met",
    "short": "no slower, but short of the target",
    "lost": "slower, and short of the target",
}
STYLE = (
    "text{font:11px sans-serif;fill:#222}.head{font-weight:bold}.mid{text-anchor:middle}"
    ".end{text-anchor:end}.met{fill:#56a0d3}.short{fill:#f0b429}.lost{fill:#d62f2f}"
    ".one{stroke:#999}.goal{stroke:#000;stroke-width:1.5}"
)


@dataclass(frozen=True)
class Cell:
    speed: float
    target: float

    def verdict(self) -> str:
        return "met" if self.speed >= self.target else "short" if self.speed >= 1 else "lost"


Panel = dict[str, dict[str, Cell]]  # by line, then by column


def _judged(table: Json) -> Iterator[tuple[str, Json]]:
    """Each row that has a speed, with the name of its line."""
    for row in table["rows"]:
        for cell in row.get("sizes", [row]):
            if cell["speed"] is not None:
                yield row["label"] if "sizes" in row else cell["subject"], cell


def collect(results: Sequence[Json]) -> dict[str, Panel]:
    """By title."""
    panels: dict[str, Panel] = {}
    for table in (table for result in results for table in result["tables"]):
        for line, row in _judged(table):
            cells = panels.setdefault(table["title"], {}).setdefault(line, {})
            cells[row["label"]] = Cell(row["speed"], row["target"])
    return panels


def offset(speed: float) -> int:
    share = math.log(speed, LARGEST_FACTOR)
    return round(LONGEST_BAR * max(-1.0, min(1.0, share)))


def _text(x: int, y: int, words: str, style: str = "") -> str:
    styled = f' class="{style}"' if style else ""
    return f'<text x="{x}" y="{y}"{styled}>{escape(words)}</text>'


def _bar(left: int, y: int, width: int, verdict: str) -> str:
    return f'<rect x="{left}" y="{y - 10}" width="{width}" height="12" class="{verdict}"/>'


def _tick(x: int, y: int, style: str) -> str:
    return f'<path d="M{x} {y - 11}v14" class="{style}"/>'


def _cell(middle: int, y: int, cell: Cell) -> str:
    """The number stands on the side that the bar leaves free, clear of the target's tick."""
    end, goal = middle + offset(cell.speed), middle + offset(cell.target)
    if cell.speed >= 1:
        number = _text(min(middle, goal) - 4, y, speed_digits(cell.speed), "end")
    else:
        number = _text(max(middle, goal) + 4, y, speed_digits(cell.speed))
    bar = _bar(min(middle, end), y, max(abs(end - middle), 3), cell.verdict())
    return bar + _tick(middle, y, "one") + _tick(goal, y, "goal") + number


def _panel(y: int, title: str, panel: Panel) -> tuple[list[str], int]:
    """Also returns where its last line is. A call that has no size goes in the first column."""
    parts = [_text(MARGIN, y, title, "head")]
    labels = list(dict.fromkeys(label for cells in panel.values() for label in cells if label))
    for first in range(0, max(len(labels), 1), COLUMNS):
        middles = range(MARGIN + NAME_WIDTH + CELL_WIDTH // 2, WIDTH, CELL_WIDTH)
        places = dict(zip(labels[first : first + COLUMNS], middles))
        y += LINE_HEIGHT
        parts += [_text(x, y, label, "mid") for label, x in places.items()]
        places |= {"": middles[0]} if first == 0 else {}
        for name, cells in panel.items():
            y += LINE_HEIGHT
            parts.append(_text(MARGIN, y, name))
            parts += [_cell(x, y, cells[label]) for label, x in places.items() if label in cells]
    return parts, y


def _legend(y: int, cells: Sequence[Cell]) -> list[str]:
    words = (
        "How many times as fast Covey is. Bars go right for faster and left for slower, up to "
        f"{LARGEST_FACTOR} times, on a log scale; the black tick is the target."
    )
    parts, x = [_text(MARGIN, y, words)], MARGIN
    for verdict, meaning in VERDICTS.items():
        count = sum(cell.verdict() == verdict for cell in cells)
        parts += [_bar(x, y + LINE_HEIGHT, 12, verdict)]
        parts += [_text(x + 17, y + LINE_HEIGHT, f"{meaning}: {count}")]
        x += 70 + 6 * len(meaning)
    return parts


def draw(results: Sequence[Json]) -> str:
    panels = collect(results)
    cells = [cell for panel in panels.values() for line in panel.values() for cell in line.values()]
    y = MARGIN + LINE_HEIGHT
    parts = _legend(y, cells)
    y += LINE_HEIGHT
    for title, panel in panels.items():
        drawn, y = _panel(y + 2 * LINE_HEIGHT, title, panel)
        parts += drawn
    y += LINE_HEIGHT
    for source in dict.fromkeys(f"{one['machine']}; rounds: {one['rounds']}" for one in results):
        y += LINE_HEIGHT
        parts.append(_text(MARGIN, y, source))

    height = y + MARGIN
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}"><style>{STYLE}</style>'
        '<rect width="100%" height="100%" fill="#fff"/>'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def load(name: str) -> Json:
    try:
        result: Json = json.loads(Path(name).read_text())
        draw([result])
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {name}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise argparse.ArgumentTypeError(f"{name} is not from ./dev bench --save") from None
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=load, metavar="FILE")
    results = parser.parse_args().results
    if not collect(results):
        parser.error("these results compare Covey with nothing")
    sys.stdout.write(draw(results))


if __name__ == "__main__":
    main()
