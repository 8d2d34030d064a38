"""Consecutive numbers for the distinct values among some hashes, by open addressing."""

import numpy as np

from model_store.arrays import Bits, Ints
from model_store.jit import kernel, step

NULL = np.uint64(0)  # the hash that stands for no value, and marks an empty slot
NONE = -1  # its number
FULL = -1


@kernel
def empty_table(room: int) -> tuple[Bits, Ints]:
    """Slots and their numbers, for at least `room` distinct values."""
    size = 16
    while size < 2 * room:
        size *= 2
    return np.zeros(size, np.uint64), np.empty(size, np.int32)


@kernel
def number(hashes: Bits, slots: Bits, numbers: Ints, count: int) -> tuple[Ints, int]:
    """Each hash's number, in a table that has `count` already; and its new count, or FULL."""
    found = np.empty(len(hashes), np.int32)
    for i, hashed in enumerate(hashes):
        if hashed == NULL:
            found[i] = NONE
            continue
        slot = _slot_of(hashed, slots)
        if slots[slot] == NULL:
            if 2 * count >= len(slots):
                return found, FULL
            slots[slot], numbers[slot] = hashed, count
            count += 1
        found[i] = numbers[slot]
    return found, count


@kernel
def look_up(hashes: Bits, slots: Bits, numbers: Ints) -> Ints:
    """Each hash's number, or NONE if the table lacks it."""
    found = np.empty(len(hashes), np.int32)
    for i, hashed in enumerate(hashes):
        slot = _slot_of(hashed, slots)
        found[i] = NONE if slots[slot] == NULL else numbers[slot]
    return found


@step
def _slot_of(hashed: np.uint64, slots: Bits) -> np.uint64:
    """The slot that holds this hash, or else the empty one where it would go."""
    last = np.uint64(len(slots) - 1)
    slot = hashed & last
    while slots[slot] != hashed and slots[slot] != NULL:
        slot = (slot + np.uint64(1)) & last
    return slot
