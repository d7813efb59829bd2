"""Groups of texts that are alike, from their vectors."""

import warnings

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import silhouette_score
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

Vectors = Float[np.ndarray, "text features"]
Clusters = Int[np.ndarray, " text"]

_FEWEST_A_GROUP, _FEATURES = 8, 128
# How much its neighbours' mean counts beside a text's own vector.
_SMOOTHING = 2.0
# The numbers of groups that are tried.
_COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50, 60)
# The higher it is, the smaller are the groups that modularity favours.
_RESOLUTION = 1.25
# From this silhouette, groups stand clearly apart.
_CLEAR = 0.42


class Neighbourhood:
    """The graph that links each text to its nearest neighbours, and ways to cluster it.

    Attributes:
      vectors: The texts' vectors, centred and scaled to unit length.
    """

    def __init__(self, vectors: Vectors, *, seed: int) -> None:
        self.vectors, self._seed = normalize(vectors - vectors.mean(0)), seed % 2**32
        count = max(round(len(vectors) ** 0.5 / 2), 1)
        nearest = kneighbors_graph(self.vectors, count, metric="cosine")
        self._graph = graph = sparse.csr_array(nearest + nearest.T)
        around = graph @ self.vectors / graph.sum(1)[:, None]
        smoothed = normalize(self.vectors + _SMOOTHING * around).astype(np.float32)
        # Fewer dimensions make k-means faster, and no worse.
        axes = np.linalg.eigh(smoothed.T @ smoothed).eigenvectors[:, -_FEATURES:]
        self._smoothed = smoothed @ axes

    def split(self, count: int) -> Clusters:
        """Clusters the texts into `count` groups, or fewer if too few vectors differ."""
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            found = KMeans(count, n_init=3, random_state=self._seed).fit_predict(self._smoothed)
        return np.unique(found, return_inverse=True)[1]

    def natural_groups(self) -> Clusters:
        """Clusters the texts, and chooses the number of groups.

        The split with the highest modularity is the default. Modularity merges small, distinct
        groups, so the finer split with the best silhouette wins if that reaches `_CLEAR`.
        """
        most = max(len(self.vectors) // _FEWEST_A_GROUP, 2)
        splits = [self.split(count) for count in _COUNTS if count <= most]
        best = int(np.argmax(list(map(self._modularity, splits))))
        clearness = [self._silhouette(groups) for groups in splits[best:]]
        return splits[best + int(np.argmax(clearness)) * (max(clearness) >= _CLEAR)]

    def _silhouette(self, groups: Clusters) -> float:
        return silhouette_score(self._smoothed, groups, metric="cosine") if groups.max() else 0

    def _modularity(self, groups: Clusters) -> float:
        """The share of neighbours that are together, beyond chance (Newman and Girvan 2004)."""
        members = np.eye(groups.max() + 1)[groups]
        links = members.T @ (self._graph @ members) / self._graph.sum()
        return float(links.trace() - _RESOLUTION * (links.sum(1) ** 2).sum())

    def centres(self, groups: Clusters) -> Float[np.ndarray, "group features"]:
        return normalize(np.eye(groups.max() + 1)[groups].T @ self.vectors)


def merged(
    centres: Float[np.ndarray, "group features"], *, alike: float
) -> Int[np.ndarray, " group"]:
    """Each group's new number, after merging those whose centres' mean cosine exceeds `alike`."""
    if len(centres) < 2:
        return np.zeros(len(centres), int)
    joining = AgglomerativeClustering(
        None, metric="precomputed", linkage="average", distance_threshold=1 - alike
    )
    return joining.fit_predict(1 - centres @ centres.T)
