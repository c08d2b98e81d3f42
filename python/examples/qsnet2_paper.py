"""A paper's figures and table on gather and allgather over QsNetII.

    python qsnet2_paper.py figures

Each sweep is kept beside its figure, so a second run only draws, and an interrupted one goes on.
"""

import argparse
from pathlib import Path
from typing import Any

import gatherkit as gk

ALGORITHMS = ["linear", "binomial", "gather-broadcast", "recursive-doubling", "ring", "qsnet"]
# The paper has captions of its own.
COLUMN: dict[str, Any] = {"width": "column", "title": ""}
PAGE: dict[str, Any] = {"width": "page", "title": ""}


def study(folder: Path, nodes: list[int], runs: int) -> None:
    def sweep(name: str, **keywords: Any) -> gk.Results:
        job: dict[str, Any] = {"machine": "qsnet2", "algorithms": ALGORITHMS, "nodes": nodes[-1]}
        return gk.compare(**(job | keywords), resume=folder / f"{name}-{nodes[-1]}.json")

    sizes = [8, 64, 512, "4KiB", "32KiB"]
    by_size = sweep("size", sizes=sizes, format="latex")
    by_size.plot(**PAGE).save(folder / "size.svg")
    (folder / "table.tex").write_text(by_size.text, encoding="utf-8")

    by_nodes = sweep("nodes", sizes=8, nodes=nodes)
    by_nodes.plot(against="nodes", **PAGE).save(folder / "nodes.svg")

    grid = sweep("winners", sizes=sizes, nodes=nodes)
    grid.winners(**PAGE).save(folder / "winners.svg")

    noisy = sweep(
        "noise",
        collective="gather",
        algorithms=["linear", "binomial", "qsnet"],
        sizes=8,
        nodes=nodes,
        noise="asci-q",
        runs=runs,
    )
    noisy.plot(against="nodes", band="percentiles", **COLUMN).save(folder / "noise.svg")

    buses = {"bus.bandwidth": ["225MB/s", "450MB/s", "900MB/s", "1800MB/s"]}
    by_bus = sweep(
        "bus", collective="allgather", algorithms=ALGORITHMS[2:], sizes="4KiB", vary=buses
    )
    by_bus.plot(against="bus.bandwidth", **COLUMN).save(folder / "bus.svg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the figures go")
    parser.add_argument("--small", action="store_true", help="up to 16 nodes, not 980")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.small:
        study(arguments.folder, [2, 4, 16], runs=10)
    else:
        study(arguments.folder, [4, 16, 64, 256, 980], runs=100)


if __name__ == "__main__":
    main()
