"""Features that trees would need many splits to imitate. Each is made only if the rows call for it.

`standard` is (n_rows, n_features), standardised, with 0 for text and for what is missing.
"""

import numpy as np

from model_store.arrays import Array, Floats, Ints

N_COMPONENTS = 4
N_CLUSTERS = 20
N_PAIRS = 4


def ranks_of(values: Array) -> Floats:
    """From 1, with ties at their mean. Importing scipy.stats for it would take half a second."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[place])


def components(standard: Floats) -> Floats:
    """The leading principal components, of those stronger than independent features would give."""
    n_rows, n_features = standard.shape
    variances, vectors = np.linalg.eigh(standard.T @ standard / n_rows)
    chance = (1 + np.sqrt(n_features / n_rows)) ** 2  # the Marchenko-Pastur edge
    return vectors[:, variances > 1.2 * chance][:, ::-1][:, :N_COMPONENTS]


def centroids(standard: Floats) -> Floats:
    """(n_features, n_clusters), by k-means from Ward's clusters of a few rows."""
    from scipy.cluster import hierarchy, vq  # slow to import, and many tables never get here

    few = _thinned(standard, 1500)
    count = min(N_CLUSTERS, len(standard) // 100 + 2)
    labels = hierarchy.fcluster(hierarchy.ward(few), count, "maxclust")
    start = np.array([few[labels == label].mean(0) for label in np.unique(labels)])
    return np.asarray(vq.kmeans(_thinned(standard, 20_000), start, thresh=1e-3)[0].T, np.float64)


def pairs(standard: Floats, targets: Floats) -> Ints:
    """(n_pairs, 2): features whose product explains what neither does alone.

    A tree seldom finds these, since its first split gains nothing, and one that drives both the
    shares and the outcome would be left to confound them.
    """
    z, targets = _thinned(standard, 20_000), _thinned(targets, 20_000)
    targets = np.clip(targets, *np.quantile(targets, [0.01, 0.99], axis=0))
    alone = np.c_[np.ones(len(z)), z, z**2]
    gram = alone.T @ alone + np.eye(alone.shape[1])
    left = targets - alone @ np.linalg.solve(gram, alone.T @ targets)
    left /= left.std(0) + 1e-12
    chi_squared = sum(((z.T * target) @ z) ** 2 for target in left.T) / ((z**2).T @ z**2 + 1)
    chi_squared = np.triu(chi_squared, 1)
    best = np.argsort(-chi_squared, axis=None, kind="stable")[:N_PAIRS]
    best = best[chi_squared.flat[best] > 5 * left.shape[1] + 30]
    return np.column_stack(np.divmod(best, max(z.shape[1], 1))).astype(np.int32)


def _thinned(rows: Floats, most: int) -> Floats:
    return rows[:: len(rows) // most + 1]
