"""The paper's Figures 4, 5 and 6, as SVG files that change only when the results do."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.paper.methods import MDP2, METHODS, OURS, REFERENCES, TREE_COUNTS, TREE_STUDIES
from benchmarks.paper.results import Results
from benchmarks.paper.studies import PAPERS_TWO

METRICS = {"mtse": "MTSE", "mean_regret": "Mean regret"}
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "feedmix",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def draw_figures(results: Results, folder: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figures = {data: _bars(results, data) for data in results.data_sets(PAPERS_TWO)}
        if studies := [data for data in TREE_STUDIES if results.methods(MDP2, data)]:
            figures["trees"] = _by_trees(results, studies)
        folder.mkdir(parents=True, exist_ok=True)
        for name, figure in figures.items():
            figure.savefig(folder / f"{name}.svg", metadata={"Date": None})


def _bars(results: Results, data: str) -> Figure:
    """A bar is the mean over seeds, and a dot is one seed."""
    figure = Figure((9, 3.6), layout="constrained")
    methods = results.methods(METHODS, data)[::-1]
    colours = ["C0" if m in OURS else "0.75" if m in REFERENCES else "C1" for m in methods]
    for axes, metric in zip(figure.subplots(1, 2, sharey=True), METRICS, strict=True):
        values = [results.of(method, data, metric) for method in methods]
        axes.barh(methods, [seeds.mean() for seeds in values], color=colours)
        for method, seeds in zip(methods, values, strict=True):
            axes.plot(seeds, [method] * len(seeds), "k.", markersize=3)
        axes.set_xlabel(f"{METRICS[metric]} on {data} (lower is better)")
    return figure


def _by_trees(results: Results, studies: list[str]) -> Figure:
    """A line is the mean over seeds, and a band is their range."""
    figure = Figure((3 * len(studies), 5), layout="constrained")
    grid = figure.subplots(2, len(studies), sharex=True, squeeze=False)
    for row, metric in zip(grid, METRICS, strict=True):
        for axes, data in zip(row, studies, strict=True):
            for method in results.methods(MDP2, data):
                curves = results.by_trees(method, data, metric)
                axes.plot(TREE_COUNTS, curves.mean(0), label=method)
                axes.fill_between(TREE_COUNTS, curves.min(0), curves.max(0), alpha=0.2)
            axes.set(xscale="log", title=f"{METRICS[metric]} on {data}", ylim=(0, None))
            axes.set_xticks(ticks := [1, 3, 10, 30, 100, 300], map(str, ticks))
    figure.supxlabel("Trees")
    grid[0, 0].legend(frameon=False)
    return figure
