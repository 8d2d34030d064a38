"""Finding columns by name, in any case and spacing."""

import re
from collections.abc import Iterable

from model_store.errors import InputError
from model_store.names import key as key

_SAVED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: \d+(\.\d+)?")


def find(names: Iterable[str], wanted: str) -> str | None:
    """The header that spells `wanted`: exactly, or else in another case or spacing."""
    names = list(names)
    return wanted if wanted in names else next((n for n in names if key(n) == key(wanted)), None)


def need(names: Iterable[str], wanted: str, flag: str | None = None) -> str:
    names = list(names)
    if (found := find(names, wanted)) is not None:
        return found
    listed = ", ".join(map(repr, names[:30])) + (", ..." if len(names) > 30 else "")
    raise InputError(f"no column {wanted!r} among {listed}" + (f"; see {flag}" if flag else ""))


def is_saved_index(name: str) -> bool:
    """Whether pandas or Dask gave this name to a frame's row numbers."""
    return bool(_SAVED_INDEX.fullmatch(name))


def by_position(header: Iterable[str]) -> dict[int, str]:
    """Names by position. A column without one is a saved index, or a spreadsheet's margin."""
    names = {i: name.strip() for i, name in enumerate(header) if name.strip()}
    if twice := [name for name in names.values() if list(names.values()).count(name) > 1]:
        raise InputError(f"two columns are named {twice[0]!r}")
    if patterns := [name for name in names.values() if re.fullmatch(r"\*|\^.*\$", name)]:
        raise InputError(f"polars would take the column name {patterns[0]!r} for a pattern")
    return names
