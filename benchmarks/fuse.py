"""What /fuse costs for each transform, and for other shapes of request.

    python -m benchmarks.fuse [--seconds 1] [--rounds 3] [NAME ...]

Needs wrk. Each figure is one worker's CPU time a request over that of an empty FastAPI route: the
median of rounds. A request has 500 candidates and 8 objectives, 4 of them percentiles, except
for what its name says.
"""

import sys
import tempfile
import uuid
from pathlib import Path
from typing import Annotated, get_args

import numpy as np
import tomlkit
import typer

from benchmarks.load import flat_out
from benchmarks.workload import DENSE, SPARSE, candidates_of
from model_store.recipe.recipe import Transform
from tests.servers import Server

BODIES = 20
KNOTS = np.linspace(0, 1, 200) ** 3
PARAMETERS = {"isotonic": {"x": KNOTS.tolist(), "y": np.sqrt(KNOTS).tolist()}, "clip": {"max": 0.9}}


def recipes() -> dict[str, dict]:
    usual = {name: {"transform": "percentile"} for name in SPARSE} | {name: {} for name in DENSE}
    factors = {name: term | {"bias": 0.1, "beta": 0.7} for name, term in usual.items()}
    return {
        "default": {"objectives": {name: term | {"missing": 0.0} for name, term in usual.items()}},
        "product": {"combine": "product", "objectives": factors},
    } | {
        name: {"objectives": dict.fromkeys(usual, {"transform": name} | PARAMETERS.get(name, {}))}
        for name in get_args(Transform)
    }


def requests() -> dict[str, list[dict]]:
    rng = np.random.default_rng(0)
    usual = [candidates_of(rng) for _ in range(BODIES)]

    def with_ids(rename) -> list[dict]:
        return [body | {"ids": [*map(rename, body["ids"])]} for body in usual]

    def with_scores(change) -> list[dict]:
        return [b | {"scores": {n: change(s) for n, s in b["scores"].items()}} for b in usual]

    return {
        "the usual": usual,
        "50 candidates": [candidates_of(rng, 50) for _ in range(BODIES)],
        "5,000 candidates": [candidates_of(rng, 5000) for _ in range(BODIES // 4)],
        "UUIDs": with_ids(lambda id_: str(uuid.uuid5(uuid.NAMESPACE_OID, id_))),
        "ids of 200 characters": with_ids(lambda id_: id_.rjust(200, "x")),
        "Chinese ids, escaped": with_ids(lambda id_: f"短视频作品{id_}"),
        "a null in each objective": with_scores(lambda scores: [None, *scores[1:]]),
        "tied scores": with_scores(lambda scores: scores[:50] * 10),
        "explain": [body | {"explain": True} for body in usual],
        "a product": [body | {"recipe": "product"} for body in usual],
    } | {f"8 of {t}": [body | {"recipe": t} for body in usual] for t in get_args(Transform)}


def main(
    names: Annotated[list[str] | None, typer.Argument()] = None, seconds: int = 1, rounds: int = 3
) -> None:
    loads = {name: bodies for name, bodies in requests().items() if not names or name in names}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "recipes.toml").write_text(tomlkit.dumps(recipes()))
        with Server("--recipes", Path(folder, "recipes.toml")) as ours:
            flat_out(ours, "/fuse", requests()["8 of percentile"], 3)  # fills the histograms
            print_costs(ours, "/fuse", loads, seconds, rounds)


def print_costs(ours: Server, path: str, loads: dict, seconds: int, rounds: int) -> None:
    program = [sys.executable, "-m", "benchmarks.services.plain"]
    with Server(program=program, env={"PYTHONPATH": str(Path.cwd())}) as plain:
        runs = [
            [flat_out(plain, "/empty", [{}], seconds).cpu]
            + [flat_out(ours, path, bodies, seconds).cpu for bodies in loads.values()]
            for _ in range(rounds)
        ]
    empty, *costs = np.median(runs, axis=0)
    print(f"| {path} with | CPU µs a request | over an empty route |\n|---|--:|--:|")
    for name, cost in zip(loads, costs, strict=True):
        print(f"| {name} | {cost * 1e6:,.0f} | {cost / empty:.1f} |")


if __name__ == "__main__":
    typer.run(main)
