"""A model as two files, a JSON manifest and its arrays in safetensors, and back again.

Arrays are named `encoder.edges`, `forest.leaves`, `notes.trained` and so on, after the fields that
hold them. A field's annotation fixes its dtype; a number or flag is an array of no dimensions.
"""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, get_args, get_type_hints

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from model_store.arrays import Array
from model_store.errors import first_fault
from model_store.model.constraints import Constraints
from model_store.model.encoder import Encoder
from model_store.model.forest import Forest
from model_store.model.manifest import SEGMENTED, STEERING, BadModelError, Manifest, write_manifest
from model_store.model.model import Model
from model_store.model.notes import Notes
from model_store.model.response import Shapes
from model_store.model.segmenter import Segmenter
from model_store.model.validation import check

_PARTS = {"encoder": Encoder, "forest": Forest, "shapes": Shapes}
_SEGMENTER, _NOTES = "segmenter", "notes."


def pack(model: Model) -> tuple[bytes, bytes]:
    """The manifest and the arrays. Refuses a model that `unpack` would."""
    check(model)
    tensors = {
        _NOTES + name: np.asarray(note, order="C") for name, note in model.notes.arrays().items()
    }
    parts = {name: getattr(model, name) for name in _PARTS}
    if model.encoder.segmenter:
        parts[_SEGMENTER] = model.encoder.segmenter
    for name, part in parts.items():
        for field, hint in _stored_fields(type(part)).items():
            tensors[f"{name}.{field}"] = np.asarray(getattr(part, field), _dtype(hint), order="C")
    arrays = safetensors.numpy.save(tensors)
    content = {
        "format_version": SEGMENTED if _SEGMENTER in parts else STEERING if model.steering else 1,
        "created": datetime.now(UTC),
        "features": [asdict(feature) for feature in model.features],
        "categories": model.categories,
        "constraints": model.constraints.model_dump(exclude_none=True),
        "about": model.about.model_dump(),
        "steering": model.steering and model.steering.model_dump(),
    }
    return write_manifest(content, arrays), arrays


def unpack(manifest: Manifest, arrays: bytes, version: str) -> Model:
    try:
        tensors = safetensors.numpy.load(arrays)
        constraints = Constraints.model_validate(manifest.constraints)
    except (safetensors.SafetensorError, KeyError) as error:  # KeyError: a dtype that NumPy lacks
        raise BadModelError(f"its arrays are corrupt: {error}") from None
    except ValidationError as error:
        fault = first_fault(error.errors())
        raise BadModelError(f"its constraints are corrupt: {fault}") from None
    parts = {part: _part(part, kind, tensors) for part, kind in _PARTS.items()}
    if manifest.format_version == SEGMENTED:
        segmenter = _part(_SEGMENTER, Segmenter, tensors)
        parts["encoder"] = parts["encoder"]._replace(segmenter=segmenter)
    model = Model(
        features=manifest.features,
        categories=manifest.categories,
        constraints=constraints,
        about=manifest.about,
        notes=Notes.from_arrays(
            {k.removeprefix(_NOTES): v for k, v in tensors.items() if k.startswith(_NOTES)}
        ),
        steering=manifest.steering,
        version=version,
        **parts,
    )
    check(model)
    return model


def _part(part: str, kind: type, tensors: dict[str, Array]) -> Any:
    values = {}
    for field, hint in _stored_fields(kind).items():
        name, dtype, is_array = f"{part}.{field}", _dtype(hint), bool(get_args(hint))
        tensor = tensors.get(name)
        if tensor is None or tensor.dtype != dtype or (tensor.ndim > 0) != is_array:
            wanted = f"an array of {dtype}" if is_array else f"one {dtype}"
            raise BadModelError(f"{name} must be {wanted}")
        values[field] = tensor if is_array else tensor.item()
    return kind(**values)


def _stored_fields(kind: type) -> dict[str, Any]:
    return {field: hint for field, hint in get_type_hints(kind).items() if field != _SEGMENTER}


def _dtype(hint: Any) -> np.dtype[Any]:
    """float64 for `NDArray[np.float64]`, and for `float`."""
    while get_args(hint):
        hint = get_args(hint)[-1]
    dtype: np.dtype[Any] = np.dtype(hint)
    return dtype
