#!/usr/bin/env python3
"""Draws docs/figures.png from the tables of docs/figures.md. It needs matplotlib."""

import statistics
from pathlib import Path

from matplotlib import pyplot
from matplotlib.axes import Axes

DOCS = Path(__file__).resolve().parents[1] / "docs"
OURS = "streampool"

Table = dict[str, dict[str, str]]


def read_table(heading: str) -> Table:
    """The first table with this column, by row and column."""
    blocks = (DOCS / "figures.md").read_text().replace("`Queue`", OURS).split("\n\n")
    block = next(block for block in blocks if f"| {heading} |" in block.partition("\n")[0])
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in block.split("\n")
    )
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


def number(cell: str) -> float:
    return float(cell.split()[0].replace(",", ""))


def means(table: Table) -> dict[str, float]:
    columns = next(iter(table.values()))
    return {
        name: statistics.geometric_mean(number(row[name]) for row in table.values())
        for name in columns
    }


def draw(axes: Axes, title: str, names: list[str], values: dict[str, float], form: str) -> None:
    colours = ["#0b6e99" if name == OURS else "#b4bcc4" for name in names]
    bars = axes.barh(names, [values.get(name, 0) for name in names], color=colours)
    labels = [format(values[name], form) if name in values else "half the card" for name in names]
    axes.bar_label(bars, labels, padding=3)
    axes.set_title(title, loc="left", fontsize=10)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.margins(x=0.2)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def main() -> None:
    pairs = {name: number(row["1 MiB, ns"]) for name, row in read_table("1 MiB, ns").items()}
    names = [name for name in pairs if not name.startswith("C, ")]
    figure, axes = pyplot.subplots(1, 3, sharey=True, figsize=(10, 2.6), layout="constrained")
    draw(axes[0], "Allocate and free 1 MiB, ns", names, pairs, ".0f")
    draw(axes[1], "Warm operation in six traces, ns", names, means(read_table("C, raw")), ".0f")
    draw(axes[2], "Footprint over live bytes", names, means(read_table("Live MiB")), ".2f")
    axes[0].invert_yaxis()
    figure.savefig(DOCS / "figures.png", dpi=120)


if __name__ == "__main__":
    main()
