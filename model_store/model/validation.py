"""Checks a model's arrays once, on saving and loading, because the kernels check no bounds."""

import numpy as np

from model_store.arrays import Array
from model_store.model.encoder import N_BINS, Encoder
from model_store.model.forest import LANES, Forest
from model_store.model.manifest import BadModelError
from model_store.model.model import Model
from model_store.model.response import CENTRES, Shapes
from model_store.model.steering import first_setting_slot

_MAX_DEPTH = 24  # keeps every count below far inside 64 bits


def check(model: Model) -> None:
    n_categories = len(model.categories)
    _require(0 < n_categories == len(set(model.categories)), "categories must be distinct")
    _check_encoder(model.encoder, len(model.features))
    _check_shapes(model.shapes, n_categories)
    n_outputs = CENTRES + n_categories * (1 + model.shapes.basis.shape[1])
    if model.steering:
        _require(model.constraints.sum_to_one, "a steering model's shares must sum to one")
        n_outputs = first_setting_slot(n_categories) + n_categories + 1
    _check_forest(model.forest, len(model.encoder.sources), n_outputs)
    _check_notes(model)


def _check_encoder(encoder: Encoder, n_features: int) -> None:
    _finite("encoder.mean", encoder.mean, n_features)
    _finite("encoder.scale", encoder.scale, n_features)
    _finite("encoder.directions", encoder.directions, n_features, None)
    _finite("encoder.cluster_offsets", encoder.cluster_offsets, None)
    n_projections = encoder.directions.shape[1] - len(encoder.cluster_offsets)
    _require(n_projections >= 0, "encoder.directions must hold every cluster")
    _shaped("encoder.pairs", encoder.pairs, None, 2)
    _indices("encoder.pairs", encoder.pairs.ravel(), n_features)
    n_sources = n_features + n_projections + len(encoder.pairs) + 1
    _indices("encoder.sources", encoder.sources, n_sources)
    edges = encoder.edges
    _shaped("encoder.edges", edges, len(encoder.sources), N_BINS)
    _require(edges[:, :-1] <= edges[:, 1:], "encoder.edges must rise")
    if encoder.segmenter:
        columns, values, weights = encoder.segmenter
        _shaped("segmenter.columns", columns, None, 2)
        _indices("segmenter.columns", columns.ravel(), len(encoder.sources) - 1)
        _finite("segmenter.values", values, len(columns), 2, N_BINS)
        _finite("segmenter.weights", weights, len(columns), None)
        fits = len(columns) > 0 and 0 < weights.shape[1] < N_BINS
        _require(fits, f"segmenter.weights must have inputs, and 1 to {N_BINS - 1} segments")


def _check_shapes(shapes: Shapes, n_categories: int) -> None:
    knots = shapes.knots
    _finite("shapes.knots", knots, n_categories, None)
    _require(knots.shape[1] >= 2, "shapes.knots must have two ends")
    _require((knots[:, 0] == 0) & (knots[:, -1] == 1), "shapes.knots must run from 0 to 1")
    _require(np.diff(knots) > 0, "shapes.knots must rise")
    _finite("shapes.common", shapes.common, n_categories, 2, knots.shape[1])
    _finite("shapes.basis", shapes.basis, n_categories, None, knots.shape[1])
    _finite("shapes.prices", shapes.prices, n_categories)
    for name in ("weight", "caution", "reach"):
        _require(0 <= getattr(shapes, name) < np.inf, f"shapes.{name} must be finite and 0 or more")
    _require(shapes.weight + shapes.caution > 0, "shapes.weight or shapes.caution must be above 0")


def _check_forest(forest: Forest, n_columns: int, n_outputs: int) -> None:
    _finite("forest.base", forest.base, None)
    _require(len(forest.base) >= n_outputs, f"forest.base must hold {n_outputs} outputs")
    depths, widths = _places("forest.layout", forest.layout, _MAX_DEPTH + 1, len(forest.base))
    n_nodes = int(((1 << depths) - 1).sum())
    _indices("forest.columns", forest.columns, n_columns, n_nodes)
    _shaped("forest.masks", forest.masks, n_nodes)
    _finite("forest.leaves", forest.leaves, sum((widths << depths).tolist()))
    _, widths = _places("forest.lookups", forest.lookups, n_columns, len(forest.base))
    _finite("forest.lookup_leaves", forest.lookup_leaves, N_BINS * int(widths.sum()))


def _check_notes(model: Model) -> None:
    """The notes that an evaluation passes to kernels: a forest, and a flag for each column."""
    notes, n_columns = model.notes, len(model.encoder.sources)
    if notes.unordered is not None:
        _shaped("notes.unordered", notes.unordered, n_columns)
    if notes.usual:
        for name, array in notes.usual._asdict().items():
            dtype = getattr(model.forest, name).dtype
            _require(array.dtype == dtype, f"notes.usual.{name} must be {dtype}")
        _check_forest(notes.usual, n_columns, CENTRES + len(model.categories))


def _places(name: str, table: Array, end: int, n_outputs: int) -> tuple[Array, Array]:
    """Check rows of a number below `end`, a slot and a width. Return the numbers and the widths."""
    _shaped(name, table, None, 3)
    _require(table >= 0, f"{name} must not be negative")
    numbers, slots, widths = table.astype(np.int64).T
    _require(numbers < end, f"{name} must start each row with a number below {end}")
    _require(widths % LANES == 0, f"{name} must have widths that are multiples of {LANES}")
    _require(slots + widths <= n_outputs, f"{name} must keep each leaf within the outputs")
    return numbers, widths


def _shaped(name: str, array: Array, *shape: int | None) -> None:
    """None stands for any length."""
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    _require(fits, f"{name} has shape {array.shape}, not {str(shape).replace('None', 'any')}")


def _finite(name: str, array: Array, *shape: int | None) -> None:
    _shaped(name, array, *shape)
    _require(np.isfinite(array), f"{name} must be finite")


def _indices(name: str, array: Array, end: int, length: int | None = None) -> None:
    _shaped(name, array, length)
    _require((array >= 0) & (array < end), f"{name} must be indices below {end}")


def _require(holds: Array | bool, message: str) -> None:
    if not np.all(holds):
        raise BadModelError(message)
