"""A request's candidates into their fused order, for /fuse and /rank."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import get_args

import numpy as np
import orjson

from app.background import every
from app.fusion.ids import Ids
from app.fusion.order import order_of
from app.fusion.recipe_file import RecipeFile
from app.fusion.request import Candidates, FuseRequest, parse
from app.histograms.backend import ENOUGH_REQUESTS, Name
from app.histograms.histograms import Histograms
from app.metrics import Counter
from app.settings import Settings
from model_store.arrays import Array, Flags, Floats
from model_store.errors import InputError
from model_store.jit import kernel
from model_store.recipe.combine import Combined, DomainError, add, multiply
from model_store.recipe.percentiles import ENOUGH
from model_store.recipe.recipe import Objective, Recipe, Transform
from model_store.recipe.transforms import TRANSFORMS, rank

DEGRADED = Counter(
    "feedmix_degraded_total",
    "Answers in which an objective's histogram was too `thin`, or past the `cap`, or its scores"
    " were `absent`.",
    "objective",
    "reason",
)
UNUSABLE = Counter(
    "feedmix_experiment_recipe_failures_total",
    "Answers that fell back from an arm's recipe, which is unknown or does not suit the request.",
    "recipe",
)
PERCENTILES = Counter("feedmix_percentiles_total", "Percentiles served.", "objective")
PERCENTILE_SUM = Counter(
    "feedmix_percentile_sum_total",
    "The sum of the percentiles served. Their mean drifts from 0.5 when the scores shift.",
    "objective",
)


@dataclass(slots=True)
class Reading:
    """What became of one `percentile` objective."""

    names: Sequence[Name]  # the segment's histogram, if there is a segment, then the overall one
    scores: Floats  # without the nulls
    total: float | None  # of their percentiles; None if ranks stood in
    reason: str | None  # why the answer is degraded


@dataclass(slots=True)
class Fused:
    ids: Ids
    order: Array  # places in `ids`, best first, cut to `top_k`
    recipe: Recipe
    values: Floats  # (n_objectives, n_candidates) transformed
    combined: Combined
    readings: dict[str, Reading]
    recipe_name: str | None  # None for a recipe that the request spelt out
    absent: Sequence[str] = ()  # the objectives that the request lacks


class Fusion:
    def __init__(self, settings: Settings) -> None:
        self.recipes = RecipeFile(settings.recipes)
        self.histograms = Histograms(
            settings.redis_url,
            settings.histogram_window,
            settings.max_histograms,
            settings.redis_namespace,
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.recipes.reload()
        self._load_kernels()
        async with self.histograms.running(), every(1.0, self.recipes.reload):
            yield

    def _load_kernels(self) -> None:
        objectives: dict[str, dict[str, object]] = {
            name: {"transform": name, "bias": 2, "missing": 0} for name in get_args(Transform)
        }
        objectives["isotonic"] |= {"x": [0, 1], "y": [0, 1]}
        for combine in ("sum", "product"):
            recipe = {"combine": combine, "objectives": objectives}
            scores = dict.fromkeys(objectives, (0, 1, 1, None))
            body = {"ids": [1, 2, 3, 4], "scores": scores, "recipe": recipe}
            request, candidates = parse(FuseRequest, orjson.dumps(body))
            candidates.ids.json(self.fuse(request, candidates).order)

    def fuse(
        self, request: FuseRequest, candidates: Candidates, instead: Mapping[str, str] | None = None
    ) -> Fused:
        """Leaves no trace. `answer` once the request is sure to succeed.

        `instead` gives an experiment's recipe for the one that it replaces. If that cannot be used,
        the request's own is: an experiment must not fail a request that would have been answered.
        """
        if instead and isinstance(request.recipe, str) and request.recipe in instead:
            try:
                return self._fuse(request, candidates, instead[request.recipe])
            except InputError:
                fused = self._fuse(request, candidates, request.recipe)
                UNUSABLE.add(instead[request.recipe])
                return fused
        return self._fuse(request, candidates, request.recipe)

    def _fuse(self, request: FuseRequest, candidates: Candidates, named: str | Recipe) -> Fused:
        recipe = self.recipes.get(named) if isinstance(named, str) else named
        label = named if isinstance(named, str) else None
        weights, ids, readings = _weights(recipe, request), candidates.ids, {}
        values = np.empty((len(recipe.objectives), len(ids)))
        if not ids:
            nothing = add(values, weights[0])
            return Fused(ids, np.empty(0, np.intp), recipe, values, nothing, {}, label)
        for row, (name, objective) in enumerate(recipe.objectives.items()):
            scores, present = _scores_for(name, objective, candidates)
            if objective.transform == "percentile":
                names = _names(name, request.score_version, request.segment)
                readings[name] = self._look_up(names, scores, present, values[row])
            else:
                values[row] = TRANSFORMS[objective.transform](scores, objective)
        combined = _combine(recipe, values, weights, candidates)
        order = order_of(combined.keys, ids)[: request.top_k]
        absent = [name for name in recipe.objectives if name not in candidates.scores]
        return Fused(ids, order, recipe, values, combined, readings, label, absent)

    def _look_up(
        self, names: Sequence[Name], scores: Floats, present: Flags | None, out: Floats
    ) -> Reading:
        reason, total = None if self.histograms.has_room(names) else "cap", None
        if percentiles := self.histograms.best(names):
            total = percentiles.write(scores, out)
        else:
            out[:], reason = rank(scores), reason or "thin"
        if present is not None:
            scores, total = scores[present], total and float(out @ present)
        return Reading(names, scores, total, reason)

    def answer(self, request: FuseRequest, fused: Fused, picks: Array) -> dict[str, object]:
        """Record the scores, and describe the candidates at `picks`."""
        degraded = {}
        for name, reading in fused.readings.items():
            label = self.histograms.label(name)
            if request.record:
                self.histograms.record(reading.names, reading.scores)
            if reading.total is not None:
                PERCENTILES.add(label, by=len(reading.scores))
                PERCENTILE_SUM.add(label, by=reading.total)
            if reading.reason:
                DEGRADED.add(label, reading.reason)
                degraded[name] = self._why(reading)
        for name in fused.absent:
            DEGRADED.add(self.histograms.label(name), "absent")
            degraded[name] = "the request lacks it; used the recipe's `missing` score"
        answer = {
            "ids": orjson.Fragment(fused.ids.json(picks)),
            "scores": fused.combined.scores[picks],
            "degraded": degraded,
        }
        if request.explain:
            rows = zip(fused.recipe.objectives, fused.values, fused.combined.parts, strict=True)
            answer["explain"] = {
                name: {"values": values[picks], "contributions": parts[picks]}
                for name, values, parts in rows
            }
        return answer

    def _why(self, reading: Reading) -> str:
        cause = f"fewer than {ENOUGH} scores are logged, or fewer than {ENOUGH_REQUESTS} requests"
        if reading.reason == "cap":
            cause = f"the cap of {self.histograms.cap} histograms (--max-histograms) is reached"
        used = "rank within the request" if reading.total is None else "overall histogram"
        return f"{cause}; used the {used}"


def _weights(recipe: Recipe, request: FuseRequest) -> Floats:
    """The request's alphas, over its segment's weights, over the recipe's."""
    weights, alphas = recipe.weights(request.segment), request.weights
    if not alphas:
        return weights
    if unknown := alphas.keys() - recipe.objectives.keys():
        field = f"weights.{min(unknown)}"
        raise InputError(f"{field}: the recipe has only {', '.join(recipe.objectives)}", field)
    weights = weights.copy()
    for row, name in enumerate(recipe.objectives):
        if name in alphas:
            weights[0, row] = alphas[name]
    return weights


@lru_cache(maxsize=4096)
def _names(objective: str, score_version: str, segment: str) -> tuple[Name, ...]:
    overall = Name(objective, score_version)
    return (Name(objective, score_version, segment), overall) if segment else (overall,)


def _scores_for(
    name: str, objective: Objective, candidates: Candidates
) -> tuple[Floats, Flags | None]:
    """The scores with nulls filled in and, if there were any, which scores were not null."""
    scores = candidates.scores.get(name)
    if scores is None:
        if objective.missing is None:
            cause = "the recipe needs it and gives no `missing` score, and the request lacks it"
            raise InputError(f"scores.{name}: {cause}", f"scores.{name}")
        count = len(candidates.ids)
        return np.full(count, objective.missing), np.zeros(count, bool)
    if not candidates.has_nulls:
        return scores, None
    filled, present = np.empty_like(scores), np.empty(len(scores), bool)
    if not _fill_nulls(scores, objective.missing or 0.0, filled, present):
        return scores, None
    if objective.missing is None:
        id_ = candidates.ids[int(present.argmin())]
        cause = f"candidate {id_!r} is null, and the recipe gives no `missing` score"
        raise InputError(f"scores.{name}: {cause}", f"scores.{name}")
    return filled, present


@kernel
def _fill_nulls(scores: Floats, missing: float, filled: Floats, present: Flags) -> int:
    """Returns how many there were."""
    nulls = 0
    for i, score in enumerate(scores):
        present[i], filled[i] = (False, missing) if np.isnan(score) else (True, score)
        nulls += not present[i]
    return nulls


def _combine(recipe: Recipe, values: Floats, weights: Floats, candidates: Candidates) -> Combined:
    try:
        if recipe.combine == "sum":
            return add(values, weights[0])
        return multiply(values, *weights)
    except DomainError as error:
        name, objective = list(recipe.objectives.items())[error.objective]
        id_, scores = candidates.ids[error.candidate], candidates.scores.get(name)
        score = objective.missing if scores is None else scores[error.candidate]
        subject = f"scores.{name}: candidate {id_!r} ({objective.transform} of {score:g})"
        raise InputError(f"{subject} {error}", f"scores.{name}") from None
