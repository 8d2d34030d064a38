"""One self-contained HTML page about a model, for a product owner."""

from training.report.page import write

__all__ = ["write"]
