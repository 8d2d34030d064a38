"""A feature's value as a number. Files and requests both go through here, then `encoder.py`."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from model_store.arrays import Floats
from model_store.errors import InputError
from model_store.model.values import date_of, day_of, number_of

# Characters. A longer text is taken as it is, since normalising Unicode can take quadratic time.
LONGEST_SPELLED = 256
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0+")


def level_of(value: object) -> str:
    """The one spelling of a level or an id: 1, 1.0 and "1" agree, and "007" stays whole."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = str(value).strip()
    if len(text) > LONGEST_SPELLED:
        return text
    if text.lower() in ("true", "false"):
        return text.lower()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else unicodedata.normalize("NFC", text)


@dataclass(frozen=True)
class Feature:
    name: str
    levels: tuple[str, ...] | None = None  # None for a number or a time
    time: bool = False

    @property
    def kind(self) -> Literal["number", "time", "text"]:
        return "time" if self.time else "number" if self.levels is None else "text"

    @cached_property
    def _codes(self) -> dict[str, float]:
        return {level: float(code) for code, level in enumerate(self.levels or ())}

    def encode(self, value: object) -> float:
        """The number itself, a time's days since 1970, or a level's place in `levels`. NaN is
        missing, or a level unseen."""
        if type(value) is float and self.levels is None and not self.time:
            return value
        if value is None:
            return math.nan
        if self.time:
            return self._read(
                day_of, value, "a date like 2024-01-31 or 2024-01-31T08:00:00Z, or null"
            )
        if not isinstance(value, (int, float, str)):
            raise self._refusal("a number, a string or null")
        if self.levels is not None:
            return self._codes.get(level_of(value), math.nan)
        try:
            return float(value)
        except OverflowError:
            raise self._refusal("a number or null") from None
        except ValueError:
            return self._read(number_of, value, "a number or null")

    def typical(self, mean: float) -> str | float:
        """A value for an example request, given the mean of the encoded ones."""
        if self.time:
            return date_of(round(mean))
        return self.levels[0] if self.levels else float(f"{mean:.3g}")

    def _read(self, meaning: Callable[[Any], float], value: object, wanted: str) -> float:
        try:
            return meaning(value)
        except ValueError:
            raise self._refusal(wanted) from None

    def _refusal(self, wanted: str) -> InputError:
        return InputError(f"feature {self.name!r} must be {wanted}", f"features.{self.name}")


def encode_user(
    features: Sequence[Feature], values: Mapping[str, object] | None, strict: bool = True
) -> Floats:
    """One row of numbers, (n_features,). `values` is None for a user of whom nothing is known.
    A feature that they lack is missing, or if `strict` it is refused."""
    if values is None:
        return np.full(len(features), np.nan)
    value_of = values.__getitem__ if strict else values.get
    try:
        return np.array([feature.encode(value_of(feature.name)) for feature in features], float)
    except KeyError:
        absent = ", ".join(repr(f.name) for f in features if f.name not in values)
        raise InputError(f"features lacks {absent}; null means missing", "features") from None
