"""A tile of product-space scores for ranking, through the kernel that training uses."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from pykeen_mixed.adapters.openmp import shares, side_by_side
from pykeen_mixed.kernels.pairs import Pairs, subtract_distances
from pykeen_mixed.kernels.radii import Part, Radii


def subtract_all(scores: Tensor, parts: Sequence[tuple[Part, Sequence[Tensor], Tensor, Tensor]]) -> Tensor:
    """Take each component's weighted squared distances from the scores ``(b, n)``, in place.

    :param parts: with each component, its inner products, the queries' scalars ``(b, 4)`` and the radii ``(4, n)``.
    """

    def work(rows: slice) -> None:
        row = np.empty((2, scores.shape[1]), np.float32)
        for part, products, scalars, values in parts:
            own = np.concatenate([x.numpy()[rows] for x in products]) if part.moves_tail else products[0].numpy()[rows]
            radii = Radii.blank(0)._replace(values=values.numpy())
            subtract_distances(scores.numpy()[rows], Pairs(own, row[:1], row[1], 0), scalars.numpy()[rows], radii, part)

    side_by_side(work, shares(len(scores), 8))
    return scores
