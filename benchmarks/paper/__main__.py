"""python -m benchmarks.paper: run what has not run yet, then print and publish the tables."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
ROWS, QUICK_ROWS = 40_000, 3_000


def main(
    methods: Annotated[str, Option(help="Only these, such as curves,MLP.")] = "",
    data: Annotated[str, Option(help="Only these data sets, such as paper,taste.")] = "",
    seeds: int = 3,
    table: Annotated[Path | None, Option(help="A real table, for semi-synthetic.")] = None,
    redo: Annotated[bool, Option("--redo", help="Run again what has run before.")] = False,
    quick: Annotated[bool, Option("--quick", help="One seed, few rows, no results kept.")] = False,
    results: Path = ROOT / ".results/paper.jsonl",
    docs: Annotated[
        Path, Option(help="Rewritten in place. Partial results go only to a copy.")
    ] = DOCS,
) -> None:
    """The paper's Table 1 and Figures 4 to 6, for every method."""
    # Before numpy loads: idle threads spin, and would be counted as a method's CPU time.
    os.environ |= {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "NUMBA")}
    from benchmarks.paper.publish import publish
    from benchmarks.paper.results import Results
    from benchmarks.paper.run import is_complete, run
    from benchmarks.paper.tables import tables
    from training.progress import say

    with tempfile.TemporaryDirectory() as scratch:
        kept = Results(Path(scratch, "quick.jsonl") if quick else results)
        size = (1, QUICK_ROWS) if quick else (seeds, ROWS)
        run(kept, methods, data or ("paper" if quick else ""), *size, table, redo, warm=not quick)
    for name, text in tables(kept).items():
        print(f"## {name}\n\n{text}\n")
    if docs == DOCS and not is_complete(kept):
        say("Left the docs alone, as some method, data set or seed has yet to run.")
    else:
        publish(kept, docs)


if __name__ == "__main__":
    typer.run(main)
