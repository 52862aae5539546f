#!/usr/bin/env python3
"""Draws docs/figures.png from the tables of docs/figures.md. It needs matplotlib."""

from pathlib import Path

from matplotlib import pyplot
from matplotlib.axes import Axes

DOCS = Path(__file__).resolve().parents[1] / "docs"
OURS = "streampool"
COLOURS = {OURS: "#0b6e99", "PyTorch": "#8a949e", "PyTorch, expandable": "#c9cfd5"}
RAW = f"{OURS}, raw stream"
PEERS = ["PyTorch", "PyTorch, expandable", "cuMemAllocAsync", "RMM, pool", "RMM, arena"]

Table = dict[str, dict[str, str]]


def read_table(corner: str) -> Table:
    """The table whose first cell this is, by row and column."""
    text = (DOCS / "figures.md").read_text()
    blocks = text.replace(f"{OURS}, Queue", OURS).replace(f"{OURS}, C, raw", RAW).split("\n\n")
    block = next(block for block in blocks if block.startswith(f"| {corner} |"))
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in block.split("\n")
    )
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


def number(cell: str) -> float:
    return float(cell.replace(",", ""))


def strip(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize=10)
    axes.tick_params(length=0)
    axes.spines[["top", "right"]].set_visible(False)


def draw_programs(axes: Axes) -> None:
    programs = read_table("Peak reserved, MiB")
    for place, (name, colour) in enumerate(COLOURS.items()):
        places = [index + 0.27 * (place - 1) for index in range(len(programs))]
        heights = [number(row[name]) / 1024 for row in programs.values()]
        bars = axes.bar(places, heights, 0.27, color=colour, label=name)
        axes.bar_label(bars, fmt="%.1f", fontsize=9)
    strip(axes, "Whole PyTorch programs: peak memory, GiB")
    axes.set_xticks(range(len(programs)), programs)
    axes.set_yticks([])
    axes.margins(x=0.02, y=0.15)
    axes.spines["left"].set_visible(False)
    axes.legend(frameon=False)


def draw_column(axes: Axes, title: str, corner: str, column: str, form: str) -> None:
    table, names = read_table(corner), [OURS, RAW, *PEERS]
    values = [number(table[name][column]) if name in table else 0 for name in names]
    colours = [(COLOURS | {RAW: "#6aa9c4"}).get(name, "#dfe3e7") for name in names]
    labels = [form % value if value else "half the card" for value in values]
    axes.bar_label(axes.barh(names, values, color=colours), labels, padding=3)
    strip(axes, title)
    axes.set_xticks([])
    axes.margins(x=0.3)
    axes.invert_yaxis()
    axes.spines["bottom"].set_visible(False)


def main() -> None:
    panels = [
        ("Traces that repeat:\nmemory over live bytes", "Footprint of a trace", "Mean", "%.2f"),
        ("Work that does not:\nmemory over live bytes", "Footprint of one pass", "Mean", "%.2f"),
        ("Work that does not:\ntime in the allocator, ms", "One pass, ms", "Sum", "%.0f"),
        ("Allocate and free\n1 MiB, ns", "A pair", "1 MiB, ns", "%.0f"),
    ]
    figure = pyplot.figure(figsize=(11, 5.2), layout="constrained")
    top, bottom = figure.subfigures(2, 1, height_ratios=[1, 1])
    draw_programs(top.subplots())
    for place, axes in enumerate(bottom.subplots(1, len(panels))):
        draw_column(axes, *panels[place])
        axes.tick_params(labelleft=place == 0)
    figure.savefig(DOCS / "figures.png", dpi=110)


if __name__ == "__main__":
    main()
