"""What a saved model says about itself. Reading one loads no arrays and no compiler."""

import hashlib
import json
from datetime import datetime
from typing import Any

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from model_store.errors import InputError, first_fault
from model_store.model.about import About
from model_store.model.features import Feature

# A model is written in the oldest format that can hold it, so that older servers can load it.
STEERING, SEGMENTED = 2, 3
FORMAT_VERSION = SEGMENTED


class BadModelError(InputError):
    """A saved model that must not be served."""


class Reach(BaseModel):
    """The standard deviations of the changes that explorers get around a steering model."""

    model_config = ConfigDict(frozen=True)
    boost: float = Field(gt=0, le=10)
    penalty: float = Field(gt=0, le=10)  # of its stretch


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)
    format_version: int
    created: datetime
    features: tuple[Feature, ...]
    categories: tuple[str, ...]
    constraints: dict[str, Any]
    about: About
    steering: Reach | None = None  # None for a model of shares
    checksum: str


def write_manifest(content: dict[str, Any], arrays: bytes) -> bytes:
    """The manifest's JSON, from all of its fields but the checksum."""
    fields = orjson.loads(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY))
    sealed = fields | {"checksum": _checksum(fields, arrays)}
    return orjson.dumps(sealed, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def read_manifest(text: bytes, arrays: bytes | None = None) -> Manifest:
    """Parse a manifest. Given the arrays too, make sure that neither has changed since writing."""
    try:
        fields = orjson.loads(text)
    except orjson.JSONDecodeError:
        raise BadModelError("its manifest is corrupt or truncated") from None
    found = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(found, int) and found > FORMAT_VERSION:
        known = f"this Feedmix reads up to {FORMAT_VERSION}"
        raise BadModelError(f"it has the newer format version {found} and {known}; upgrade Feedmix")
    try:
        manifest = Manifest.model_validate(fields)
    except ValidationError as error:
        raise BadModelError(f"its manifest is corrupt: {first_fault(error.errors())}") from None
    del fields["checksum"]
    if arrays is not None and _checksum(fields, arrays) != manifest.checksum:
        raise BadModelError("it is corrupt or truncated: its files do not match their checksum")
    return manifest


def _checksum(fields: dict[str, Any], arrays: bytes) -> str:
    # Not orjson's bytes: the spelling of a float must never change with a library's version.
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
    digest.update(arrays)
    return f"sha256:{digest.hexdigest()}"
