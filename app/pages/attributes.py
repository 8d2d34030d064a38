"""A column of attributes, read from its JSON as one hash for each value.

7, 7.0 and "7" are one value, as are true, "true" and 1, since each turns into the others on the way
from a data frame to a request.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from app import scanner
from app.bodies import loads
from app.numbering import NULL
from app.scanner import gather, hash_between, scan_values, short_hash
from model_store.arrays import Array, Bins, Bits, Floats, Ints
from model_store.errors import InputError
from model_store.jit import kernel, step

_TRUE, _FALSE, _ONE, _ZERO = map(short_hash, (b"true", b"false", b"1", b"0"))
_POINT, _DIGIT_ZERO = b".0"


class Column:
    def __init__(self, name: str, text: bytes, count: int) -> None:
        """`text` is valid JSON without spaces."""
        self._field, self._text = f"attributes.{name}", np.frombuffer(text, np.uint8)
        self._starts, self.hashes, whole = _scan(self._text, count)
        if not whole:
            wanted = (
                f"a string, number, true, false or null for each id; see item {len(self.hashes)}"
            )
            raise InputError(f"{self._field}: must hold {wanted}", self._field)

    def values(self, places: Array) -> list[Any]:
        values: list[Any] = loads(gather(self._text, self._starts, places).tobytes())
        return values

    def lengths(self) -> Floats:
        """The values as amounts of exposure, with NaN for null."""
        try:
            lengths = np.array(loads(self._text.tobytes()), np.float64)
        except ValueError:
            lengths = np.full(1, -1.0)
        if ((lengths < 0) | (lengths > 1e9)).any():
            wanted = "numbers from 0 to 1e9, since it measures exposure"
            raise InputError(f"{self._field}: must hold {wanted}", self._field)
        return lengths


def hash_of(value: object) -> Any:
    return Column("", orjson.dumps([value]), 1).hashes[0]


def extended(text: bytes, more: Sequence[object]) -> bytes:
    """A JSON list with more items at its end. Other text is left for its reader to refuse."""
    if not more or not text.endswith(b"]"):
        return text
    return b"%b%b%b" % (text[:-1], b"," * (len(text) > 2), orjson.dumps(more)[1:])


@kernel
def _scan(text: Bins, count: int) -> tuple[Ints, Bits, bool]:
    starts, hashes, kinds, whole = scan_values(text, count, ~scanner.NESTED)
    for i, kind in enumerate(kinds):
        if kind == scanner.FLOAT:
            end = _end_of_number(text, starts[i + 1] - 1)
            hashes[i] = hash_between(text, np.uint64(starts[i]), np.uint64(end))
        hashed = NULL if kind == scanner.NULL else hashes[i]
        hashes[i] = _ONE if hashed == _TRUE else _ZERO if hashed == _FALSE else hashed
    return starts, hashes, whole and len(hashes) == count


@step
def _end_of_number(text: Bins, end: int) -> int:
    """Leaves out the `.0` of a whole number."""
    return end - 2 if text[end - 2] == _POINT and text[end - 1] == _DIGIT_ZERO else end
