"""Rewrite the docs' tables and figures in place."""

import re
from pathlib import Path

from benchmarks.paper.figures import draw_figures
from benchmarks.paper.results import Results
from benchmarks.paper.tables import tables

PAGES = "experiments.md", "mdp2.md"
_PLACE = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- /\2 -->)", re.DOTALL)


def publish(results: Results, docs: Path) -> None:
    """A table goes between `<!-- its_name -->` and `<!-- /its_name -->`."""
    made = tables(results)
    for page in (docs / name for name in PAGES):
        text = _PLACE.sub(lambda m: f"{m[1]}{made[m[2]]}\n{m[3]}", page.read_text("utf-8"))
        page.write_text(text, "utf-8")
    draw_figures(results, docs / "figures")
