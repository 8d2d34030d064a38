"""Metric labels for names that callers choose."""

from app.metrics import OVERFLOW

_MOST = 64


class FirstNames:
    """The first few names label themselves, and all the rest share one label."""

    def __init__(self) -> None:
        self._names: set[str] = set()

    def label(self, name: str) -> str:
        if name not in self._names:
            if len(self._names) >= _MOST:
                return OVERFLOW
            self._names.add(name)
        return name
