"""A request's body into its settings and its columns of candidates.

Turning 4,000 scores into Python floats would cost more than all the rest of a request, so simdjson
copies each column straight into an array. Whatever it cannot vouch for, such as any fault, goes
through pydantic, which accepts the same requests and names what is wrong with the others. So
does every request on a Python for which pysimdjson has no wheel.
"""

import functools
import random
import re
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
import orjson
from pydantic import BeforeValidator, Field, PlainValidator, SkipValidation, StrictBool, StrictFloat
from pydantic_core import from_json

from app.bodies import Body, loads, validated
from app.fusion.ids import Ids, check_ids
from app.large_json import PIECE
from model_store.arrays import Bins, Floats
from model_store.errors import InputError
from model_store.jit import kernel
from model_store.recipe.recipe import MAX_NAME, MAX_OBJECTIVES, Label, Recipe

try:
    import simdjson
except ModuleNotFoundError:
    simdjson = None  # type: ignore[assignment]

MAX_CANDIDATES = 10_000

_Column = Annotated[list[StrictFloat | None], Field(max_length=MAX_CANDIDATES, fail_fast=True)]
Tag = Annotated[
    str,
    Field(max_length=MAX_NAME),
    BeforeValidator(
        lambda tag: "" if tag is None else str(tag) if type(tag) is int else tag,
        json_schema_input_type=Annotated[str, Field(max_length=MAX_NAME)] | int | None,
    ),
]
_MOST_FIELDS = 32  # more than a request has; simdjson finds each by a linear search
_MOST_CACHED = 2**17  # bytes of an inline recipe
_MOST_CACHED_PARTS = 1000  # its objectives and overrides, which take far more memory than text
_MOST_AT_ONCE = 2**21  # bytes that a parser may read in one call, which holds the GIL
_NULL = random.uniform(1e300, 1e301)  # stands in for a null; no caller can know to send it
# simdjson ends a key at NUL, and an escaped bracket would upset the count of brackets.
_AWKWARD_ESCAPE = re.compile(rb"\\u00(00|5[bB])")


def _name_or_recipe(value: object) -> str | Recipe:
    """A union's errors would name the branch that was not meant."""
    if value is None:
        return "default"
    return value if isinstance(value, str | Recipe) else Recipe.model_validate(value)


class FuseRequest(Body):
    ids: SkipValidation[list[str | int]] = Field(
        description='Strings or 64-bit integers, each once; 7 and "7" are the same id.',
        json_schema_extra={"maxItems": MAX_CANDIDATES},
    )
    scores: dict[Label, _Column] = Field(
        max_length=MAX_OBJECTIVES,
        fail_fast=True,
        description="For each objective, a score for each id.",
    )
    recipe: Annotated[
        str | Recipe, PlainValidator(_name_or_recipe, json_schema_input_type=str | Recipe | None)
    ] = Field("default", description="A name from the recipes file, or the recipe itself.")
    weights: dict[Label, StrictFloat] | None = Field(
        None,
        max_length=MAX_OBJECTIVES,
        fail_fast=True,
        description="Alphas that replace the recipe's.",
    )
    top_k: Annotated[int, Field(strict=True, ge=1)] | None = Field(
        None, description="Keep only this many of the best candidates."
    )
    explain: StrictBool = Field(False, description="Add each objective's part in each score.")
    record: StrictBool = Field(True, description="Log the scores of `percentile` objectives.")
    score_version: Tag = Field("", description="The ranking model's; each has its own histograms.")
    segment: Tag = Field("", description="Such as a country, with its own histograms and weights.")


class Candidates(NamedTuple):
    ids: Ids
    scores: dict[str, Floats]  # each (n_candidates,), with NaN for null
    has_nulls: bool
    categories: bytes  # JSON without spaces, as the page builder reads it
    attributes: dict[str, bytes]  # likewise


Request = TypeVar("Request", bound=FuseRequest)


def parse(model: type[Request], body: bytes) -> tuple[Request, Candidates]:
    """Read the columns from the candidates: those of the request may be left empty."""
    try:
        fields, candidates = _split(body)
    except (ValueError, TypeError, KeyError, AttributeError, RuntimeError):
        request, candidates = _parse_with_care(model, body)
    else:
        request = validated(model, fields)
    count = len(candidates.ids)
    for name, scores in candidates.scores.items():
        if len(scores) != count:
            field = f"scores.{name}"
            raise InputError(f"{field}: {len(scores)} scores for {count} ids", field)
    return request, candidates


def _split(body: bytes) -> tuple[dict[str, Any], Candidates]:
    """The small fields, and the columns. Raises on any doubt."""
    if simdjson is None or len(body) > _MOST_AT_ONCE:
        raise ValueError
    if b"\\" in body and _AWKWARD_ESCAPE.search(body):
        raise ValueError
    document: Any = simdjson.Parser().parse(body)
    ids, columns = document["ids"], document["scores"]
    shape = type(ids), type(columns)
    if shape != (simdjson.Array, simdjson.Object) or len(document) > _MOST_FIELDS:
        raise ValueError
    check_size(len(ids), len(columns))
    try:
        scores, has_nulls = _arrays(columns), False
    except TypeError:
        scores, has_nulls = _arrays_with_nulls(body, columns), True
    fields: dict[str, Any] = {"ids": [], "scores": dict.fromkeys(scores, ())}
    categories, texts = b"", [ids.mini]
    attributes: dict[str, bytes] = {}
    for name in document:
        if name in fields:
            continue
        value = fields[name] = document[name]
        if name == "attributes" and value is not None and len(value) <= _MOST_FIELDS:
            attributes = {key: value[key].mini for key in value}
            if len(attributes) != len(value):
                raise ValueError
            fields[name] = dict.fromkeys(attributes, ())
            texts += attributes.values()
        elif isinstance(value, (simdjson.Object, simdjson.Array)):
            text: Any = value.mini
            texts.append(text)
            if name == "categories":
                fields[name], categories = [], text
            else:
                fields[name] = field_from(name, text)
    if len(fields) != len(document) or len(scores) != len(columns):  # a key is repeated
        raise ValueError
    # `as_buffer` flattens a nested list, which leaves a bracket that nothing accounts for.
    if _brackets_in(body) != len(scores) + _brackets_in(b"".join(texts)):
        raise ValueError
    return fields, Candidates(Ids(texts[0], len(ids)), scores, has_nulls, categories, attributes)


def _arrays(columns: Any) -> dict[str, Floats]:
    return {name: np.frombuffer(columns[name].as_buffer(of_type="d")) for name in columns}


def _arrays_with_nulls(body: bytes, columns: Any) -> dict[str, Floats]:
    """simdjson copies only numbers, so the body is read again with a number for each null. That
    also changes strings which hold the word, so only the columns are taken from it."""
    if len(filled := body.replace(b"null", b"%r" % _NULL)) > _MOST_AT_ONCE:
        raise ValueError
    again: Any = simdjson.Parser().parse(filled)
    arrays = dict(zip(columns, _arrays(again["scores"]).values(), strict=True))
    for array in arrays.values():
        array[array == _NULL] = np.nan
    return arrays


def field_from(name: str, text: bytes) -> Any:
    """A field other than a column, from its JSON. Most requests repeat a recipe and rules."""
    if name == "recipe" and text.startswith(b"{") and len(text) <= _MOST_CACHED:
        return _recipe_in(text) if text.count(b"{") <= _MOST_CACHED_PARTS else loads(text)
    if name == "rules" and text.startswith(b"[") and len(text) <= _MOST_CACHED:
        return text  # the field remembers what it has made of each text
    return loads(text)


def _brackets_in(text: bytes) -> int:
    return _occurrences(np.frombuffer(text, np.uint8), ord("["))


@kernel
def _occurrences(text: Bins, byte: int) -> int:
    count = np.int32(0)
    for found in text:
        count = np.int32(count + (found == np.uint8(byte)))
    return int(count)


@functools.lru_cache(maxsize=64)
def _recipe_in(text: bytes) -> Recipe:
    return Recipe.model_validate(loads(text))


def _parse_with_care(model: type[Request], body: bytes) -> tuple[Request, Candidates]:
    try:
        fields = loads(body)
    except InputError:
        if len(body) <= PIECE:
            with suppress(ValueError):  # NaN is not JSON, but a parser that takes it can say where
                validated(model, from_json(body, allow_inf_nan=True))
        raise
    request = validated(model, fields)
    if not isinstance(request.ids, list):
        raise InputError("ids: must be a list", "ids")
    check_size(len(request.ids), len(request.scores))
    scores = {name: np.array(column, np.float64) for name, column in request.scores.items()}
    check_ids(request.ids)
    ids = Ids(orjson.dumps(request.ids), len(request.ids))
    attributes = {name: orjson.dumps(c) for name, c in (fields.get("attributes") or {}).items()}
    return request, Candidates(
        ids, scores, True, orjson.dumps(fields.get("categories")), attributes
    )


def check_size(candidates: int, objectives: int) -> None:
    if candidates > MAX_CANDIDATES:
        raise InputError(f"ids: {candidates} is over the limit of {MAX_CANDIDATES}", "ids")
    if objectives > MAX_OBJECTIVES:
        message = f"scores: {objectives} objectives is over the limit of {MAX_OBJECTIVES}"
        raise InputError(message, "scores")
