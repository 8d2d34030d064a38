"""The candidates' ids, left as the JSON that they came in.

Most are only checked for repeats and copied to the answer, for which a Python object each would be
a sixth of a request's cost.
"""

from collections import Counter
from typing import Any

import numpy as np
import orjson

from model_store.arrays import Array, Bins, Ints
from model_store.errors import InputError
from model_store.jit import kernel

_OPEN, _CLOSE, _COMMA, _QUOTE, _ESCAPE, _MINUS, _ZERO, _NINE = b'[],"\\-09'
_FNV_BASIS, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


class Ids:
    def __init__(self, text: bytes, count: int) -> None:
        """`text` is a valid JSON list of `count` items, without spaces."""
        self._text = np.frombuffer(text, np.uint8)
        self._starts = np.empty(count + 1, np.int32)
        if not _scan(self._text, self._starts):
            check_ids(orjson.loads(text))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, place: int) -> str | int:
        return self.values(np.array([place]))[0]

    def json(self, places: Array) -> bytes:
        return _gather(self._text, self._starts, places).tobytes()

    def values(self, places: Array) -> list[str | int]:
        values: list[str | int] = orjson.loads(self.json(places))
        return values


def check_ids(ids: list[Any]) -> None:
    for place, id_ in enumerate(ids):
        if type(id_) not in (str, int):
            raise InputError(f"ids.{place}: must be a string or a 64-bit integer", f"ids.{place}")
    for id_, times in Counter(map(str, ids)).items():
        if times > 1:
            raise InputError(f"ids: {id_!r} is repeated", "ids")


@kernel
def _scan(text: Bins, starts: Ints) -> bool:
    """Find where each id starts. False if one is of another type, or two have the same hash."""
    hashes = np.zeros(4 << int(np.log2(len(starts))), np.uint64)
    one, last, distinct = np.uint64(1), np.uint64(len(hashes) - 1), True
    at = one
    for place in range(len(starts) - 1):
        starts[place], hashed = at, _FNV_BASIS
        if text[at] == _QUOTE:  # the quotes are not hashed, as 7 and "7" are one id
            at += one
            while text[at] != _QUOTE:
                if text[at] == _ESCAPE:
                    hashed = (hashed ^ text[at]) * _FNV_PRIME
                    at += one
                hashed = (hashed ^ text[at]) * _FNV_PRIME
                at += one
            at += one
        else:
            while _ZERO <= text[at] <= _NINE or text[at] == _MINUS:
                hashed = (hashed ^ text[at]) * _FNV_PRIME
                at += one
        if text[at] != _COMMA and text[at] != _CLOSE:
            return False
        at += one
        slot = (hashed ^ hashed >> np.uint64(32)) & last
        while hashes[slot]:
            distinct &= hashes[slot] != hashed
            slot = (slot + one) & last
        hashes[slot] = hashed
    starts[-1] = at
    return distinct


@kernel
def _gather(text: Bins, starts: Ints, places: Array) -> Bins:
    """No place may be repeated."""
    out = np.empty(len(text), np.uint8)
    out[0], size = _OPEN, np.uint64(1)
    for place in places:
        for at in range(np.uint64(starts[place]), np.uint64(starts[place + 1])):
            out[size] = text[at]
            size += np.uint64(1)
        out[size - np.uint64(1)] = _COMMA
    size += np.uint64(len(places) == 0)  # there is no last comma to write over
    out[size - np.uint64(1)] = _CLOSE
    return out[:size]
