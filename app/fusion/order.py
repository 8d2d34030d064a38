"""The fused order: highest first, and ties by id."""

import numpy as np

from app.fusion.ids import Ids
from model_store.arrays import Array, Flags, Floats
from model_store.jit import kernel


def order_of(keys: Floats, ids: Ids) -> Array:
    """Among tied ids, integers come before strings. Only tied ids are ever compared."""
    order, tied = (-keys).argsort(), np.zeros(len(keys), bool)
    if _mark_ties(keys, order, tied):
        names = ids.values(order[tied])
        try:
            rising = sorted(range(len(names)), key=names.__getitem__)
        except TypeError:
            rising = sorted(range(len(names)), key=lambda n: (isinstance(names[n], str), names[n]))
        by_id = order[tied][rising]
        order[tied] = by_id[(-keys[by_id]).argsort(kind="stable")]
    return order


@kernel
def _mark_ties(keys: Floats, order: Array, tied: Flags) -> bool:
    """Flag the places in `order` that have the key of a neighbour. Returns whether any has."""
    has_ties = False
    for i in range(1, len(order)):
        if keys[order[i]] == keys[order[i - 1]]:
            tied[i - 1] = tied[i] = has_ties = True
    return has_ties
