"""Saves small real models in today's format, with their answers.

Run `python -m tests.model_store.saved.make` once for each new format version, and keep the folders
of the earlier ones: they are what users have in their stores.
"""

from pathlib import Path

import numpy as np

from model_store.model.manifest import FORMAT_VERSION
from model_store.registry.store import Store
from tests.training.segments.rings import ring_rows
from tests.training.worlds import model_of


def main():
    rows = ring_rows()
    numbers = rows.numbers[:200].copy()
    np.fill_diagonal(numbers, np.nan)
    store = Store(Path(__file__).with_name(f"format-{FORMAT_VERSION}"))
    for trees in (4, 8):
        model = model_of(rows, trees=trees)
        version = store.promote(store.publish(model)).live
        answers = {"numbers": numbers, "shares": model.shares(numbers)}
        np.savez(Path(store.location, f"{version}.npz"), **answers)


if __name__ == "__main__":
    main()
