import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from benchmarks.baselines.single_mix import best_single_mix
from benchmarks.paper.methods import (
    MDP2,
    METHODS,
    PAPERS_FIVE,
    PEERS,
    TREE_COUNTS,
    peers_installed,
)
from benchmarks.paper.publish import PAGES
from benchmarks.paper.results import Results
from benchmarks.paper.run import run
from benchmarks.paper.studies import study_of
from benchmarks.paper.tables import tables
from training.simulate import worlds

ROOT = Path(__file__).parents[2]


def test_quick_mode_rewrites_a_copy_of_the_docs(tmp_path):
    for page in PAGES:
        shutil.copy(ROOT / "docs" / page, tmp_path)
    command = [sys.executable, "-m", "benchmarks.paper", "--quick", "--docs", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)

    table = done.stdout.split("## regret_left\n\n")[1].split("\n\n")[0]
    rows = (line.replace("*", "").strip("| ").split(" | ") for line in table.splitlines()[2:])
    left = {method: float(value) for method, value in rows}
    assert list(left) == [m for m in METHODS if peers_installed() or m not in PEERS]
    assert left["mdp2"] < left["single-mix"] < left["logs"] == 1
    assert table in (tmp_path / "experiments.md").read_text("utf-8")
    assert {path.name for path in (tmp_path / "figures").iterdir()} == {"paper.svg", "trees.svg"}


def test_a_run_resumes_and_repeats_only_what_it_is_told_to(tmp_path):
    path = tmp_path / "results.jsonl"
    for methods, redo, lines in (("logs", False, 2), ("logs,usual", False, 4), ("usual", True, 6)):
        run(Results(path), methods, "paper", 2, 1000, None, redo, warm=False)
        assert len(path.read_text().splitlines()) == lines
    assert len(Results(path).runs) == 4


@pytest.mark.parametrize(("dml", "verdict"), [(0.3, "reproduced"), (0.15, "not reproduced")])
def test_a_claim_must_hold_on_every_seed(tmp_path, dml, verdict):
    results = Results(tmp_path / "results.jsonl")
    for method, seed in product([*MDP2, *PAPERS_FIVE], range(2)):
        error = 0.1 * (seed + 1) if method in MDP2 else dml if method == "DML" else 1.0
        scores = dict.fromkeys(["mean_regret", "mtse", "regret_left"], error)
        by_trees = [{"regret_left": 1.2 / count} for count in TREE_COUNTS]
        results.add((method, "semi-synthetic", seed), scores | {"by_trees": by_trees})
    beats, penalty, converges = tables(results)["claims"].splitlines()[2:]
    assert f"| {verdict} |" in beats
    assert "| not reproduced |" in penalty
    assert "from 100 (mdp2)" in converges


def test_no_mix_beats_the_best_single_mix():
    users = worlds.draw(worlds.saturating, 0, 500, worlds.TEST)
    mix = best_single_mix(users)
    others = worlds.normalised(mix[0] * np.random.default_rng(0).lognormal(0, 0.05, (200, 6)))
    assert all(users.value(other).mean() < users.value(mix).mean() for other in others)


def test_semi_synthetic_tests_on_users_that_it_did_not_train_on(tmp_path):
    worlds.logs(worlds.draw(worlds.taste, 0, 500, 1)).write_parquet(tmp_path / "table.parquet")
    study = study_of("semi-synthetic", 0, 40_000, tmp_path / "table.parquet")
    assert (len(study.train.logged), len(study.test.logged)) == (400, 100)
    assert not set(study.train.features["x0"]) & set(study.test.features["x0"])
