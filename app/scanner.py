"""Reads a request's long lists straight from their JSON, with a hash in place of each value.

A Python object for each id or category name would cost more than the rest of the request. The text
must be valid JSON as orjson or simdjson writes it: no spaces, and one spelling for each string.
Quotes are not hashed, so 7 and "7" have one hash. Positions are unsigned, which spares numba its
test for negative indices. Text is searched and hashed a word, of 8 bytes, at a time.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from model_store.arrays import Array, Bins, Bits, Ints
from model_store.intrinsics import word_at
from model_store.jit import kernel, step

# The kinds of value, as bits. NESTED is a list or an object, at which a scan stops.
STRING, INTEGER, FLOAT, BOOLEAN, NULL, NESTED = 1, 2, 4, 8, 16, 32

OPEN, CLOSE, COMMA = b"[],"
_QUOTE, _ESCAPE, _BRACE, _ZERO, _T, _F, _N = b'"\\{0tfn'
_SEED, _MULTIPLIER = 0xCBF29CE484222325, 0x9E3779B97F4A7C15
_ONE, _WORD = np.uint64(1), np.uint64(8)
_EACH_BYTE, _TOP_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)


@kernel
def scan_values(text: Bins, most: int, allowed: int) -> tuple[Ints, Bits, Bins, bool]:
    """Read a list such as `["a",7,null]`, up to the first value whose kind is not `allowed`.

    Returns where each value starts in the text (with one more for the end), their hashes, their
    kinds, and whether that was the whole list. It reads `most` values at most.
    """
    starts = np.ones(most + 1, np.int32)
    hashes, kinds = np.empty(most, np.uint64), np.empty(most, np.uint8)
    if len(text) <= 2 or text[0] != OPEN:
        return starts[:1], hashes[:0], kinds[:0], len(text) == 2 and text[0] == OPEN
    at, count = _ONE, 0
    while at < len(text) and count < most:
        kind, hashed, end = _read_value(text, at)
        if not kind & allowed:
            break
        at = end + _ONE
        hashes[count], kinds[count], starts[count + 1] = hashed, kind, at
        count += 1
    return starts[: count + 1], hashes[:count], kinds[:count], at == len(text)


@kernel
def scan_lists(text: Bins, most: int, longest: int, allowed: int) -> tuple[Ints, Bits, bool]:
    """Read a list of lists such as `[["a"],["b","c"],[]]`, up to the first item of another shape.

    Returns where each list starts among the hashes (with one more for the end), the hashes, and
    whether that was the whole text. It reads `most` lists at most, of `longest` values each.
    """
    starts, hashes = np.zeros(most + 1, np.int32), np.empty(len(text) // 2, np.uint64)
    if text[0] != OPEN:
        return starts[:1], hashes[:0], False
    at, lists, values = _ONE, 0, 0
    while text[at] == OPEN and lists < most:
        at += _ONE
        while text[at] != CLOSE:
            kind, hashes[values], at = _read_value(text, at)
            if not kind & allowed or values - starts[lists] == longest:
                return starts[: lists + 1], hashes[: starts[lists]], False
            values += 1
            at += np.uint64(text[at] == COMMA)
        lists += 1
        starts[lists] = values
        at += _ONE + np.uint64(text[at + _ONE] == COMMA)
    return starts[: lists + 1], hashes[:values], text[at] == CLOSE


@kernel
def gather(text: Bins, starts: Ints, places: Array) -> Bins:
    """The values at these places of a list that `scan_values` has read, as a list."""
    length = 2
    for place in places:
        if not 0 <= place < len(starts) - 1:
            raise IndexError("there is no value at that place")
        length += starts[place + 1] - starts[place]
    out = np.empty(length, np.uint8)
    out[0], size = OPEN, np.uint64(1)
    for place in places:
        for at in range(np.uint64(starts[place]), np.uint64(starts[place + 1])):
            out[size] = text[at]
            size += np.uint64(1)
        out[size - np.uint64(1)] = COMMA
    size += np.uint64(len(places) == 0)  # there is no last comma to write over
    out[size - np.uint64(1)] = CLOSE
    return out[:size]


@step
def hash_between(text: Bins, start: Any, end: Any) -> Any:
    hashed = np.uint64(_SEED)
    while start + _WORD <= end:
        hashed, start = _mixed(hashed, _word_at(text, start)), start + _WORD
    return _mixed(hashed, _word_at(text, start) & ((_ONE << _WORD * (end - start)) - _ONE))


def short_hash(text: bytes) -> np.uint64:
    """The same hash in Python, for constants of under 8 bytes."""
    product = (_SEED ^ int.from_bytes(text, "little")) * _MULTIPLIER % 2**64
    return np.uint64(product ^ product >> 32)


@step
def _mixed(hashed: Any, word: Any) -> Any:
    """One to one, so values of under 8 bytes never share a hash."""
    product = (hashed ^ word) * np.uint64(_MULTIPLIER)
    return product ^ product >> np.uint64(32)


@step
def _read_value(text: Bins, at: Any) -> tuple[int, Any, Any]:
    """The kind and hash of the value that starts here in a list, and where it ends."""
    first = text[at]
    if first == _QUOTE:
        end = _closing_quote(text, at + _ONE)
        return STRING, hash_between(text, at + _ONE, end), end + _ONE
    if first in (OPEN, _BRACE):
        return NESTED, np.uint64(0), at
    if first in (_T, _F, _N):
        kind, end = NULL if first == _N else BOOLEAN, at + np.uint64(4 + (first == _F))
    else:
        kind, end = INTEGER, _after_digits(text, at + _ONE)
        while text[end] != COMMA and text[end] != CLOSE:
            kind, end = FLOAT, _after_digits(text, end + _ONE)
    return kind, hash_between(text, at, end), end


@step
def _closing_quote(text: Bins, at: Any) -> Any:
    while True:
        word = _word_at(text, at)
        found = _first_byte(_equal(word, _QUOTE) | _equal(word, _ESCAPE))
        at += found
        if found < _WORD:
            if text[at] == _QUOTE:
                return at
            at += np.uint64(2)


@step
def _after_digits(text: Bins, at: Any) -> Any:
    found = _WORD
    while found == _WORD:
        digits = _word_at(text, at) ^ _EACH_BYTE * np.uint64(_ZERO)  # 0 to 9 for a digit
        found = _first_byte((digits + _EACH_BYTE * np.uint64(128 - 10)) & _TOP_BITS)
        at += found
    return at


@step
def _equal(word: Any, byte: int) -> Any:
    """Sets the top bit of the word's first such byte, and of none before it."""
    zeros = word ^ _EACH_BYTE * np.uint64(byte)
    return (zeros - _EACH_BYTE) & ~zeros & _TOP_BITS


@step
def _first_byte(flags: Any) -> Any:
    """The place of the first byte that has a bit set, or 8."""
    return np.uint64(trailing_zeros(flags)) // _WORD


@step
def _word_at(text: Bins, at: Any) -> Any:
    """The next 8 bytes, the first lowest, with zeros past the end of the text."""
    if at + _WORD <= np.uint64(len(text)):
        return word_at(text, at)
    word = np.uint64(0)
    for i in range(at, np.uint64(len(text))):
        word |= np.uint64(text[i]) << _WORD * (i - at)
    return word
