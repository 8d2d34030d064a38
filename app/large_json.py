"""JSON of many megabytes, read and written in pieces.

orjson holds the GIL for the whole of a call, which for the largest body would stall every other
request for a second. The kernels here release it, and orjson sees one piece at a time.
"""

from typing import Any

import numpy as np
import orjson

from app.costly import give_way
from model_store.arrays import Bins, Ints
from model_store.jit import kernel, step

MAX_VALUES = 2_500_000
MAX_CONTAINERS = 500_000  # lists and objects, each of which takes up to 200 bytes of memory
MAX_KEYS = 10_000  # of one object; pydantic describes every unknown one
MAX_DEPTH = 1024
PIECE = 2**18  # bytes

_DEEPEST_PIECE = 8  # levels; each one reads its text again
_QUOTE, _ESCAPE, _COMMA, _COLON, _LIST, _LIST_END, _OBJECT, _OBJECT_END, _SPACE = b'"\\,:[]{} '


class TooLargeError(ValueError):
    pass


def loads(text: bytes) -> Any:
    """As `orjson.loads`. Raises ValueError for a fault, and TooLargeError past a limit."""
    array = np.frombuffer(text, np.uint8)
    limits = {
        "values": MAX_VALUES,
        "lists and objects": MAX_CONTAINERS,
        "keys in one object": MAX_KEYS,
        "levels of depth": MAX_DEPTH,
    }
    for count, (what, most) in zip(_census(array), limits.items(), strict=True):
        if count > most:
            raise TooLargeError(f"it is over the limit of {most:,} {what}")
    if len(text) <= PIECE:
        return orjson.loads(text)
    try:
        return _value(array, 0)
    except orjson.JSONDecodeError as error:  # its line and column count from the piece's start
        raise ValueError(
            f"{error.msg}, near {error.doc[max(error.pos - 20, 0) :][:40]!r}"
        ) from None


def dumps(value: object, levels: int = 2) -> bytes:
    """As `orjson.dumps` with arrays, in one call for each member of the outer objects."""
    if isinstance(value, dict) and levels:
        value = {key: orjson.Fragment(dumps(member, levels - 1)) for key, member in value.items()}
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _value(text: Bins, depth: int) -> Any:
    text = _stripped(text)
    if len(text) <= PIECE or text[0] not in (_LIST, _OBJECT):
        return orjson.loads(text.data)
    if text[-1] != (_LIST_END if text[0] == _LIST else _OBJECT_END):
        raise ValueError("a list or an object is not closed")
    if depth == _DEEPEST_PIECE:
        raise TooLargeError(f"a part of over {PIECE:,} bytes is nested over {depth} levels deep")
    is_list, inside = text[0] == _LIST, text[1:-1]
    whole: Any = [] if is_list else {}
    cuts = _cuts(inside, (PIECE + 3) // 4)  # each holds the GIL for a third of a millisecond
    for start, end in zip(cuts[:-1] + 1, cuts[1:], strict=True):
        give_way()
        members = _members(inside[start:end], is_list, depth)
        if not members and len(cuts) > 2:
            raise ValueError("a comma has no value beside it")
        (whole.extend if is_list else whole.update)(members)
    return whole


def _members(text: Bins, is_list: bool, depth: int) -> Any:
    """Several small members of a list or an object, or one large one."""
    text = _stripped(text)
    if len(text) <= PIECE:
        return orjson.loads((b"[%b]" if is_list else b"{%b}") % text.data)
    if is_list:
        return [_value(text, depth + 1)]
    colon = _next(text, 0, _COLON)
    if text[0] != _QUOTE or colon == len(text):
        raise ValueError("a member of an object has no key")
    return {orjson.loads(text[:colon].data): _value(text[colon + 1 :], depth + 1)}


@kernel
def _census(text: Bins) -> tuple[int, int, int, int]:
    """The values, the containers, the most keys in one object, and the deepest nesting."""
    keys = np.zeros(MAX_DEPTH + 2, np.int64)  # so far, at each depth
    values = containers = most_keys = deepest = depth = at = 0
    while at < len(text) and 0 <= depth <= MAX_DEPTH:
        byte = text[at]
        if byte == _QUOTE:
            at = _string_end(text, at)
        elif byte == _COMMA:
            values += 1
        elif byte == _COLON:
            keys[depth] += 1
            most_keys = max(most_keys, keys[depth])
        elif byte in (_LIST, _OBJECT):
            containers, depth = containers + 1, depth + 1
            keys[depth], deepest = 0, max(deepest, depth)
        elif byte in (_LIST_END, _OBJECT_END):
            depth -= 1
        at += 1
    return values + containers, containers, most_keys, deepest


@kernel
def _cuts(text: Bins, piece: int) -> Ints:
    """-1, some of the commas between members, and the end. Between two cuts lie `piece` bytes at
    most, or a single member."""
    cuts = np.full(2 * len(text) // piece + 3, -1, np.int32)
    count, comma = 1, -1
    while comma < len(text):
        following = _next(text, comma + 1, _COMMA)
        if following - cuts[count - 1] > piece and comma > cuts[count - 1]:
            cuts[count] = comma
            count += 1
        comma = following
    cuts[count] = len(text)
    return cuts[: count + 1]


@kernel
def _next(text: Bins, at: int, wanted: int) -> int:
    """Where that byte is next found outside any string, list or object, or else the end."""
    depth = 0
    while at < len(text):
        byte = text[at]
        if byte == wanted and depth == 0:
            return at
        if byte == _QUOTE:
            at = _string_end(text, at)
        depth += (byte in (_LIST, _OBJECT)) - (byte in (_LIST_END, _OBJECT_END))
        at += 1
    return len(text)


@step
def _string_end(text: Bins, at: int) -> int:
    at += 1
    while at < len(text) and text[at] != _QUOTE:
        at += 2 if text[at] == _ESCAPE else 1
    return at


@kernel
def _stripped(text: Bins) -> Bins:
    start, end = 0, len(text)
    while start < end and _is_blank(text[start]):
        start += 1
    while start < end and _is_blank(text[end - 1]):
        end -= 1
    return text[start:end]


@step
def _is_blank(byte: int) -> bool:
    return byte in (_SPACE, 9, 10, 13)


def load_kernels() -> None:
    loads(b'{"key": [%b]}' % (b" " * PIECE))
