"""The degree distribution of a graph, and the power law that fits its tail."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, special

from pykeen_mixed.analysis.triples import distinct_triples
from pykeen_mixed.graph.graph import Graph

MIN_TAIL = 50
"""A fit needs this many entities above ``x_min``, of two degrees or more: a steep law fits any single spike."""
_MAX_CANDIDATES = 200
_EXPONENTS = (1.001, 30.0)


@dataclass(frozen=True)
class PowerLaw:
    """The law ``P(degree = k) = k ** -alpha / zeta(alpha, x_min)`` for the degrees from ``x_min`` up."""

    alpha: float
    x_min: int
    ks_distance: float
    """The largest gap between the tail's distribution function and the law's; 0 is a perfect fit."""
    tail_entities: int
    tail_share: float
    """The share of the entities that the law describes."""

    def at_least(self, degrees: np.ndarray) -> np.ndarray:
        """Return the share of all entities predicted to have each degree or more; NaN below ``x_min``."""
        degrees = np.asarray(degrees)
        return self.tail_share * _survival(self.alpha, self.x_min, np.where(degrees < self.x_min, np.nan, degrees))


def degree_distribution(graph: Graph) -> pd.DataFrame:
    """Count the entities of each degree: the number of distinct triples that an entity heads or ends, in any split.

    Columns are ``degree``, rising from the smallest positive one, ``entities``, and ``at_least``, the share of
    entities with that degree or more.
    """
    degrees = np.bincount(distinct_triples(graph)[:, ::2].ravel())
    values, counts = np.unique(degrees[degrees > 0], return_counts=True)
    return pd.DataFrame({"degree": values, "entities": counts, "at_least": _from_here(counts) / counts.sum()})


def degree_range(low: int) -> str:
    """Name the degrees from ``low``, which is 0 or a power of two, to below the next power."""
    return f"{low}-{2 * low - 1}" if low > 1 else str(low)


def bin_degrees(distribution: pd.DataFrame) -> pd.DataFrame:
    """Shorten the result of :func:`degree_distribution` to the ranges 1, 2-3, 4-7 and so on that have entities."""
    lows = 2 ** np.log2(distribution["degree"]).astype(int)
    entities = distribution["entities"].groupby(lows).sum()
    entities.index = pd.Index(map(degree_range, entities.index), name="degree")
    return pd.DataFrame({"entities": entities, "share": entities / entities.sum()})


def fit_power_law(distribution: pd.DataFrame) -> PowerLaw | None:
    """Fit a power law to the result of :func:`degree_distribution`, as Clauset, Shalizi and Newman (2009) do.

    For each candidate ``x_min`` the exponent maximises the discrete likelihood; the candidate with the smallest
    Kolmogorov-Smirnov distance wins. Returns ``None`` if no tail is large and varied enough.
    """
    degrees, counts = distribution["degree"].to_numpy(), distribution["entities"].to_numpy()
    candidates = int((_from_here(counts)[1:-1] >= MIN_TAIL).sum())
    starts = np.arange(candidates)
    if candidates > _MAX_CANDIDATES:
        starts = np.unique(np.geomspace(1, candidates, _MAX_CANDIDATES).astype(int)) - 1
    fits = [_fit_tail(degrees[start:], counts[start:], int(counts.sum())) for start in starts]
    return min(fits, key=lambda fit: fit.ks_distance, default=None)


def _fit_tail(degrees: np.ndarray, counts: np.ndarray, entities: int) -> PowerLaw:
    x_min, size = int(degrees[0]), int(counts.sum())
    mean_log = counts @ np.log(degrees) / size
    alpha = optimize.minimize_scalar(lambda a: a * mean_log + np.log(special.zeta(a, x_min)), bounds=_EXPONENTS).x
    # The observed function is a staircase, so the gap is largest at a degree that occurs or just after one.
    observed = _from_here(counts) / size
    gaps = np.r_[observed, observed - counts / size] - _survival(alpha, x_min, np.r_[degrees, degrees + 1])
    return PowerLaw(float(alpha), x_min, float(np.abs(gaps).max()), size, size / entities)


def _survival(alpha: float, x_min: int, degrees: np.ndarray) -> np.ndarray:
    return special.zeta(alpha, degrees) / special.zeta(alpha, x_min)


def _from_here(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts[::-1])[::-1]
