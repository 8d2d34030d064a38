"""Results as JSON Lines, so that a run resumes and any part of it can be repeated alone."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from model_store.arrays import Floats


class Results:
    """The latest line for a method, a data set and a seed is the one that counts."""

    def __init__(self, path: Path) -> None:
        self.path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self.runs = {tuple(run["key"]): run for run in map(json.loads, lines)}

    def add(self, key: tuple[str, str, int], result: dict[str, Any]) -> None:
        self.runs[key] = {"key": key} | result
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            print(json.dumps(self.runs[key]), file=file)

    def of(self, method: str, data: str, figure: str) -> Floats:
        """One entry for each seed that has run, in the seeds' order."""
        keys = sorted(key for key in self.runs if key[:2] == (method, data))
        return np.array([self.runs[key][figure] for key in keys])

    def by_trees(self, method: str, data: str, figure: str) -> Floats:
        """(n_seeds, n_tree_counts)"""
        return np.array([[s[figure] for s in run] for run in self.of(method, data, "by_trees")])

    def methods(self, among: Iterable[str], data: str | None = None) -> list[str]:
        return [m for m in among if any(k[0] == m and data in (None, k[1]) for k in self.runs)]

    def data_sets(self, among: Iterable[str]) -> list[str]:
        return [data for data in among if any(key[1] == data for key in self.runs)]
