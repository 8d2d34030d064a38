"""The scanner, and the ids and categories that are read with it, against orjson."""

import os
import subprocess
import sys

import numpy as np
import orjson
import pytest
import simdjson
from hypothesis import given, settings
from hypothesis import strategies as st

from app import scanner
from app.fusion.ids import Ids
from app.pages.membership import membership_of
from model_store.errors import InputError
from model_store.model.categories import Categories

KINDS = {
    str: scanner.STRING,
    int: scanner.INTEGER,
    float: scanner.FLOAT,
    bool: scanner.BOOLEAN,
    type(None): scanner.NULL,
}
NAMES = st.sampled_from(["a", "b", "other", "7"]) | st.text(
    'a[]{},\\"/\0\b\x1f\x7fé赞😀', max_size=3
)
INTEGERS = st.integers(-2, 8) | st.integers(-(2**63), 2**64 - 1)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
SCALARS = NAMES | INTEGERS | FLOATS | st.none() | st.booleans()
ANY = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=1)
)
seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def spellings(value):
    """The value as each of the service's two parsers hands it on."""
    text = orjson.dumps(value)
    return [text, simdjson.Parser().parse(text).mini] if isinstance(value, list | dict) else [text]


def as_bytes(text):
    return np.frombuffer(text, np.uint8)


@seeded
@given(st.lists(SCALARS, max_size=6) | ANY, st.integers(0, 7), st.sampled_from([31, 31, 3, 1]))
def test_values_are_read_up_to_the_first_that_is_not_allowed(value, most, allowed):
    items = value if isinstance(value, list) else []
    count = [bool(KINDS.get(type(item), 0) & allowed) for item in [*items[:most], []]].index(False)
    for text in spellings(value):
        starts, hashes, kinds, whole = scanner.scan_values(as_bytes(text), most, allowed)
        assert whole == (isinstance(value, list) and count == len(value))
        assert kinds.tolist() == [KINDS[type(item)] for item in items[:count]]
        found = [text[starts[i] : starts[i + 1] - 1] for i in range(len(starts) - 1)]
        assert [orjson.loads(piece) for piece in found] == items[:count]
        plain = [piece[1:-1] if piece.startswith(b'"') else piece for piece in found]
        assert len(set(zip(plain, hashes, strict=True))) == len(set(plain)) == len(set(hashes))


@seeded
@given(st.text('ab\\"é', max_size=30), st.integers(0, 8))
def test_a_hash_follows_every_character_and_not_the_place_in_the_text(name, padding):
    changed = [f"{name[:i]}x{name[i + 1 :]}" for i in range(len(name) + 1)]
    values = ["p" * padding, name, *changed, name]
    hashes = scanner.scan_values(as_bytes(orjson.dumps(values)), 99, scanner.STRING)[1]
    assert hashes[1] == hashes[-1]
    assert len(set(hashes[1:])) == len(changed) + 1


@seeded
@given(st.lists(NAMES | INTEGERS, max_size=6) | st.lists(ANY, max_size=3), st.randoms())
def test_ids_are_refused_or_come_back_in_any_order(ids, random):
    fine = all(type(id_) in (str, int) for id_ in ids) and len(set(map(str, ids))) == len(ids)
    places = random.choices(range(len(ids)), k=random.randint(0, 2 * len(ids)))
    for text in spellings(ids):
        if fine:
            assert Ids(text, len(ids)).values(np.array(places, int)) == [ids[i] for i in places]
        else:
            with pytest.raises(InputError):
                Ids(text, len(ids))


def test_a_place_past_the_last_id_is_refused():
    with pytest.raises(IndexError):
        Ids(b"[1,2]", 2).json(np.array([2]))


def plain_membership(names, known):
    (weights,) = Categories(known).weights([names])
    return {name: weight for name, weight in zip(known, weights, strict=True) if weight}


@seeded
@given(
    st.lists(st.lists(NAMES, max_size=4), max_size=5) | st.lists(ANY, max_size=3) | ANY,
    st.lists(NAMES, min_size=1, max_size=4, unique=True),
    st.sampled_from([0, 0, 0, 0, 1, -1]),
)
def test_categories_are_refused_or_read_as_orjson_reads_them(value, known, extra):
    count = max(len(value) + extra, 0) if isinstance(value, list) else 1
    fine = isinstance(value, list) and len(value) == count
    fine = fine and all(type(item) is list and set(map(type, item)) <= {str} for item in value)
    for text in spellings(value):
        if not fine:
            with pytest.raises(InputError):
                membership_of(text, tuple(known), count)
            continue
        starts, codes, parts = membership_of(text, tuple(known), count)
        for i, names in enumerate(value):
            found = {known[codes[j]]: parts[j] for j in range(starts[i], starts[i + 1])}
            assert found == plain_membership(names, known)


def test_a_list_may_be_as_long_as_the_limit_and_no_longer():
    for length, whole in ((3, True), (4, False)):
        text = as_bytes(orjson.dumps([[1] * length]))
        assert scanner.scan_lists(text, 1, 3, scanner.INTEGER)[2] == whole


def test_no_scan_reads_out_of_bounds():
    """The tests above once more, in a process whose kernels check every index."""
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not out_of_bounds"]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
