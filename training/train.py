"""From a table to a model: encode, learn, price the platform's limits, and evaluate."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from threadpoolctl import threadpool_limits

from model_store.constraints import Constraints, limits_of, platform_limits
from model_store.errors import InputError
from model_store.model import Model
from training.binning import fit_encoder
from training.data import Data, shard_of
from training.mdp2 import fit as mdp2
from training.rows import Job

MIN_ROWS = 50
Method = Literal["curves", "mdp2", "mdp2-pv"]


@dataclass(frozen=True)
class Settings:
    method: Method = "curves"
    constraints: Constraints = field(default_factory=Constraints)
    trees: int | None = None
    penalty: float = 0.1  # λ of equation 6, for mdp2-pv
    seed: int = 0
    progress: Callable[[str, float], None] = lambda stage, done: None


@threadpool_limits.wrap(1, "blas")  # type: ignore[untyped-decorator]
def train(data: Data, settings: Settings, rival: Model | None = None) -> Model:
    """BLAS keeps to one thread: its matrices here are small, and its sums vary with the count."""
    schema, constraints = data.schema, settings.constraints
    limits = limits_of(constraints, schema.categories)
    platform_limits(constraints, schema.categories)
    if data.n_rows < MIN_ROWS:
        raise InputError(f"{data.n_rows} training rows are too few; {MIN_ROWS} are the least")

    derive = settings.method == "curves"
    encoder, unordered = fit_encoder(schema.features, data.sample.numbers, settings.seed, derive)
    sample = shard_of(0, data.sample, encoder)
    held_out = encoder.bins((data.held_out or data.sample).numbers)
    with data.shards(encoder) as shards:
        job = Job(
            shards,
            sample,
            held_out,
            unordered,
            limits,
            settings.seed,
            settings.trees,
            settings.progress,
        )
        fit = mdp2.fit(job, settings.penalty if settings.method == "mdp2-pv" else None)
    model = Model(schema.features, schema.categories, constraints, encoder, fit.forest, fit.shapes)
    about = {
        "method": settings.method,
        "settings": fit.settings,
        "seed": settings.seed,
        "rows": data.n_rows,
        "outcome": schema.outcome,
        "guardrails": list(schema.guardrails),
        "evaluation": None,
    }
    return replace(model, about=about, notes={"trained": data.trained})
