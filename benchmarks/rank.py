"""What /rank costs for other shapes of request.

    python -m benchmarks.rank [--seconds 1] [--rounds 3]

Needs wrk. Figures are as in `benchmarks.fuse`. A request is that of `benchmarks.serving`, except
for what its name says.
"""

import tempfile
from pathlib import Path

import numpy as np
import typer

from benchmarks.fuse import BODIES, print_costs
from benchmarks.load import flat_out
from benchmarks.workload import Workload, candidates_of, page_of
from tests.servers import Server


def requests(work: Workload) -> dict[str, list[dict]]:
    rng, usual = np.random.default_rng(1), work.rank[:BODIES]

    def sized(n: int) -> list[dict]:
        return [b | candidates_of(rng, n) | page_of(rng, work.categories, n) for b in usual]

    def changed(change) -> list[dict]:
        return [body | change(body) for body in usual]

    def with_topics(tags: list[str]) -> list[str]:
        return [f"{tag}/话题{rng.integers(300)}" for tag in tags]

    lengths = {"duration": rng.uniform(5, 90, len(usual[0]["ids"])).round(1).tolist()}
    return {
        "the usual": usual,
        "50 candidates": sized(50),
        "5,000 candidates": sized(5000),
        "a page of 80": changed(lambda _: {"size": 80}),
        "explain": changed(lambda _: {"explain": True}),
        "ids of 200 characters": changed(lambda b: {"ids": [i.rjust(200, "x") for i in b["ids"]]}),
        "3,000 Chinese subcategories": changed(
            lambda body: {"categories": [*map(with_topics, body["categories"])]}
        ),
        "100 ids excluded, each twice": changed(lambda body: {"exclude": body["ids"][::5] * 2}),
        "exposure by duration": changed(lambda _: {"attributes": lengths, "exposure": "duration"}),
        "bounds": changed(lambda _: {"bounds": {work.categories[0]: [0, 0.05]}}),
    }


def main(seconds: int = 1, rounds: int = 3) -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Workload(Path(folder))
        with Server(*work.flags) as ours:
            flat_out(ours, "/rank", work.rank, 3)  # fills the histograms
            print_costs(ours, "/rank", requests(work), seconds, rounds)


if __name__ == "__main__":
    typer.run(main)
