"""What the serving benchmarks serve and send."""

import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl

from model_store.model.forest import Tree, forest_of
from model_store.model.model import Model
from model_store.model.steering import first_setting_slot
from model_store.registry.store import Store
from tests.models import steering_model
from training.simulate.worlds import WORLDS, make

CANDIDATES = 500
SPARSE, DENSE = ("like", "share", "follow", "comment"), ("watch", "finish", "click", "stay")
RULES = [
    {"attribute": "author", "most": 1, "within": 4},
    {"attribute": "fresh", "value": True, "least": 1, "within": 8},
    {"attribute": "author", "penalty": 0.5},
]


def feedmix(*args: object) -> str:
    command = [sys.executable, "-m", "feedmix", *map(str, args)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


class Workload:
    """The default model on `taste`, a recipe of 8 objectives, and requests that all differ."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.store = folder, Store(folder / "models")
        make(WORLDS["taste"], folder)
        table = folder / "train.parquet"
        version = feedmix("train", table, "--unconfounded", "--store", self.store.location)
        model = self.store.load(version)
        self._versions = cycle([self.store.publish(model), version])
        recipe = ["[default.objectives]"]
        recipe += [f'{name} = {{ transform = "percentile" }}' for name in SPARSE]
        recipe += [f'{name} = {{ transform = "raw" }}' for name in DENSE]
        (folder / "recipes.toml").write_text("\n".join(recipe))
        self.flags = ["--store", self.store.location, "--recipes", folder / "recipes.toml"]

        rng = np.random.default_rng(0)
        users = pl.read_parquet(folder / "test.parquet").head(2000).to_dicts()
        self.policy = [{"features": user, "user_id": f"u{n}"} for n, user in enumerate(users)]
        self.fuse = [candidates_of(rng) for _ in range(50)]
        self.categories = model.categories
        self.rank = [
            user | candidates | page_of(rng, model.categories)
            for user, candidates in zip(self.policy, self.fuse, strict=False)
        ]

        steering = Store(folder / "steering")
        steering.promote(steering.publish(_steering_like(model, rng)))
        self.steering_flags = ["--store", steering.location, *self.flags[2:]]
        mixes = rng.dirichlet(np.ones(len(model.categories)), len(users)).round(3).tolist()
        self.steered = [
            user | {"base": dict(zip(model.categories, mix, strict=True))}
            for user, mix in zip(self.policy, mixes, strict=True)
        ]
        self.ruled = [body | {"attributes": _attributes(rng), "rules": RULES} for body in self.rank]

    def snapshot_flags(self) -> list[object]:
        """Those of a store that also holds the users' features."""
        store = shutil.copytree(self.store.location, self.folder / "known")
        users = [{"user_id": user["user_id"], **user["features"]} for user in self.policy]
        pl.DataFrame(users).write_parquet(path := self.folder / "users.parquet")
        feedmix("users", "load", path, "--store", store)
        return ["--store", store]

    def promote_another(self) -> None:
        self.store.promote(next(self._versions))


def candidates_of(rng: np.random.Generator, count: int = CANDIDATES) -> dict[str, object]:
    """Scores as a float32 model's come out of a JSON writer: about seven digits."""
    scores = {name: rng.beta(0.5, 30, count) for name in SPARSE}
    scores |= {name: rng.beta(2, 3, count) for name in DENSE}
    return {
        "ids": [f"v{n}" for n in rng.choice(10**8, count, replace=False)],
        "scores": {name: [float(f"{s:.7g}") for s in row] for name, row in scores.items()},
    }


def page_of(
    rng: np.random.Generator, categories: tuple[str, ...], n: int = CANDIDATES
) -> dict[str, object]:
    counts = rng.choice([1, 2], n, p=[0.8, 0.2])
    tags = [rng.choice(categories, count, replace=False).tolist() for count in counts]
    return {"categories": tags, "size": 8, "seen": dict.fromkeys(categories[:8], 1)}


def _attributes(rng: np.random.Generator) -> dict[str, list]:
    authors = rng.zipf(1.2, CANDIDATES) % 100_000
    return {"author": [f"a{n}" for n in authors], "fresh": (rng.random(CANDIDATES) < 0.1).tolist()}


def _steering_like(model: Model, rng: np.random.Generator) -> Model:
    """With the model's features and categories, and 100 random trees of depth 4."""
    n, columns = len(model.categories), len(model.encoder.sources)
    trees = [
        Tree(
            rng.integers(columns, size=15, dtype=np.int32),
            rng.integers(2**63, size=15, dtype=np.uint64),
            rng.normal(0, 0.03, (16, n + 1)),
            first_setting_slot(n),
        )
        for _ in range(100)
    ]
    forest = forest_of(np.r_[np.zeros(first_setting_slot(n) + n), 0.3], trees)
    plain = steering_model(np.zeros(n), categories=model.categories)
    return replace(plain, features=model.features, encoder=model.encoder, forest=forest)


@contextmanager
def meanwhile(work: Callable[[], object], seconds: float) -> Iterator[None]:
    """Repeat `work` in a thread, with this long a pause before each turn."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
