"""From a table to a model: encode, learn, price the platform's limits, and evaluate."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from threadpoolctl import threadpool_limits

from model_store.arrays import Array, Floats
from model_store.errors import InputError
from model_store.model.about import About
from model_store.model.constraints import Constraints, limits_of, platform_limits
from model_store.model.model import Model
from model_store.model.notes import Notes
from model_store.model.start import require_pages
from training.boosting.splitting import describe_columns
from training.dataset.binning import fit_encoder
from training.dataset.draws import steers
from training.dataset.split import Data, shard_of
from training.evaluation.drift import checked
from training.evaluation.lift import TooFewRowsError, estimate
from training.evaluation.persistence import require_unconfounded
from training.evaluation.randomised import estimate_from_draws
from training.learners.interface import Fit, Job
from training.learners.methods import Method, learner_for
from training.learners.nuisance import constant_nuisance, fit_nuisance
from training.learners.prices import priced
from training.segments.search import segmented

LEAST_ROWS = 50


@dataclass(frozen=True)
class Settings:
    method: Method = "curves"
    constraints: Constraints = field(default_factory=Constraints)
    trees: int | None = None
    penalty: float = 0.1  # λ of equation 6, for mdp2-pv
    seed: int = 0
    progress: Callable[[str, float], None] = lambda stage, done: None
    unconfounded: bool = False


def train(data: Data, settings: Settings, rival: Model | None = None) -> Model:
    """`rival` is the model to compare with on the held-out users."""
    with threadpool_limits(1, "blas"):  # its matrices are small here, and its sums vary by thread
        model, fit = _learn(data, settings)
        model, folds = priced(model, data.sample.numbers, fit.folds)
        settings.progress("Evaluating", 0)
        stays = rival if rival and not fit.found and _can_stay(rival, model) else None
        with suppress(TooFewRowsError):
            if data.schema.draws:
                evaluation = estimate_from_draws(model, data.known_rows, rival, folds, stays)
            else:
                evaluation = estimate(model, data.held_out, rival)
            model = replace(model, about=model.about.but(evaluation=evaluation))
        return checked(_with_policy_of(stays, model) if stays else model, data, rival)


def inherited(live: Model, categories: tuple[str, ...]) -> Constraints:
    """A table of draws continues the live policy, so a nightly job must not lift its limits."""
    return live.constraints if set(live.categories) <= set(categories) else Constraints()


def _can_stay(live: Model, new: Model) -> bool:
    """Whether the live policy can stand in for one that the table gave no evidence for."""
    names = {feature.name for feature in new.features}
    return (
        bool(live.steering) == bool(new.steering)
        and (live.categories, live.constraints) == (new.categories, new.constraints)
        and bool(live.features)  # the start model's policy is the new one's already
        and all(feature.name in names for feature in live.features)
        and live.about.evidence != "untested"
    )


def _with_policy_of(live: Model, new: Model) -> Model:
    about = new.about.but(moves=live.about.moves)
    notes = replace(live.notes, trained=new.notes.trained)
    return replace(live, about=about, notes=notes, steering=new.steering, version="")


def _learn(data: Data, settings: Settings) -> tuple[Model, Fit]:
    schema, constraints, seed = data.schema, settings.constraints, settings.seed
    vouched = settings.unconfounded and schema.evidence == "untested"
    evidence = "vouched" if vouched else schema.evidence
    method, learner = learner_for(schema, settings.method)
    if steers(schema.draws):
        require_pages(constraints)
    limits = limits_of(constraints, schema.categories)
    platform_limits(constraints, schema.categories)
    if data.n_rows < LEAST_ROWS:
        raise InputError(f"{data.n_rows} training rows are too few; {LEAST_ROWS} are the least")
    if not np.ptp(data.sample.outcome):
        raise InputError(f"{schema.outcome} is the same in every row, so there is nothing to learn")

    targets = np.c_[np.sqrt(data.sample.shares), data.sample.outcome]
    encoder, boundaries = fit_encoder(schema.features, data.sample.numbers, targets)
    sample = shard_of(0, data.sample, encoder)
    with data.shards(encoder) as shards:
        settings.progress("What is usual", 0)
        constant = constant_nuisance(sample.shares, sample.outcome, constraints.sum_to_one)
        columns = describe_columns(sample.bins, encoder.unordered)
        nuisance = fit_nuisance(shards, columns, constant, seed)
        settings.progress("What is usual", 1)
        expected = nuisance.predict(sample.bins)
        if evidence != "randomised":
            _require_variation(sample.shares, expected.shares)
        if evidence == "vouched":
            require_unconfounded(sample.shares - expected.shares, sample.users)
        if method == "curves":
            encoder = segmented(encoder, shards, sample, expected, boundaries)
        job = Job(
            shards=shards,
            n_rows=data.n_rows,
            sample=sample,
            held_out=encoder.bins((data.held_out or data.sample).numbers),
            columns=describe_columns(sample.bins, encoder.unordered),
            n_given_columns=max(1, int((encoder.sources < len(schema.features)).sum())),
            nuisance=nuisance,
            expected=expected,
            limits=limits,
            seed=seed,
            trees=settings.trees,
            penalty=settings.penalty,
            progress=settings.progress,
        )
        fit = learner(job)

    about = About(
        method=method,
        settings=fit.settings,
        seed=seed,
        rows=data.n_rows,
        outcome=schema.outcome,
        guardrails=schema.guardrails,
        exposure=schema.exposure,
        evidence=evidence,
    )
    notes = Notes(data.trained, encoder.unordered, nuisance.forest())
    names = schema.features, schema.categories
    model = Model(*names, constraints, encoder, fit.forest, fit.shapes, about, notes, fit.steering)
    moved = model.shares(data.sample.numbers[:2000]) - expected.shares[:2000]
    moves = np.abs(moved).sum(1).mean() / 2
    return replace(model, about=about.but(moves=float(moves))), fit


def _require_variation(shares: Floats, expected: Array) -> None:
    """Some users, at least one in 25, must have strayed well beyond what `expected` gets wrong."""
    strayed = np.abs(shares - expected).sum(1) / 2
    between_users = np.abs(shares - shares.mean(0)).sum(1) / 2
    most, scale = np.quantile([strayed, between_users], 0.96, axis=1)
    if most < max(0.01, 0.3 * scale):
        raise InputError(
            "the logged shares hardly vary once the features are known, so the logs cannot show "
            "what other shares would do; collect some with `feedmix serve --explore`"
        )
