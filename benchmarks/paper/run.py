"""Measure each method on each data set and seed that the results lack."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import typer

from benchmarks.paper.methods import METHODS, PEERS, measure, peers_installed
from benchmarks.paper.results import Results
from benchmarks.paper.studies import DATA_SETS, SEMI_SYNTHETIC, study_of
from training.progress import say


def run(
    results: Results,
    methods: str,
    data: str,
    seeds: int,
    rows: int,
    table: Path | None,
    redo: bool,
    warm: bool,
) -> None:
    names, data_sets = _chosen(methods, METHODS), _chosen(data, DATA_SETS)
    if not peers_installed() and PEERS.keys() & names:
        say("Skipping the peers; `uv sync --group peers` installs them.")
        names = [name for name in names if name not in PEERS]
    if table is None and SEMI_SYNTHETIC in data_sets:
        say("Skipping semi-synthetic, which needs --table.")
        data_sets.remove(SEMI_SYNTHETIC)
    cold = set(names) if warm else set()
    for seed, data_set in product(range(seeds), data_sets):
        due = [name for name in names if redo or (name, data_set, seed) not in results.runs]
        study = study_of(data_set, seed, rows, table) if due else None
        for name in due:
            if name in cold:  # imports and compilation are not a method's cost
                measure(name, study_of("taste", 0, 2000))
                cold.remove(name)
            results.add((name, data_set, seed), result := measure(name, study))
            say(f"{data_set}, seed {seed}, {name}: regret_left {result['regret_left']:.3f}")


def is_complete(results: Results) -> bool:
    return all(key in results.runs for key in product(METHODS, DATA_SETS, range(3)))


def _chosen(listed: str, known: Sequence[str]) -> list[str]:
    names = listed.split(",") if listed else list(known)
    if unknown := set(names) - set(known):
        raise typer.BadParameter(f"no {min(unknown)!r} among {', '.join(known)}")
    return names
