"""The settings of one run of boosting."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BoostingSettings:
    max_depth: int = 3
    """Levels of splits in a tree."""

    learning_rate: float = 0.5
    """The fraction of each fitted leaf that is added."""

    patience: int = 3
    """A head stops after this many rounds in a row in which nothing was added to it."""

    search_penalty: float = 1.0
    """A proposal is added if its log Bayes factor exceeds this multiple of the cost of the search
    that found it. At 1, pure noise adds almost nothing."""

    target_z2: float = 15.0
    """The ridge in the split criterion is tuned to effects of this squared z-score. Stronger
    effects are found under any ridge."""

    search_rows: int = 32_000
    """Splits are sought on half of each shard's rows, and on no more than this many."""

    total_search_rows: int = 200_000
    """The most over all shards. Leaves are fitted, and splits judged, on every row."""

    shared_depth: int = 6
    """Levels in a tree that heads share; at most 6. Their pooled evidence supports more splits."""

    shared_learning_rate: float = 1.0
    """A shared tree is added whole, since the next round would have to find its splits again."""

    shared_patience: int = 2
    """After this many losses in a row, shared proposals wait 4 rounds, then 16, and so on."""

    shared_target_z2: float = 40.0
    """`target_z2` for a shared tree, for each head."""
