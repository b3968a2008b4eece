"""The candidates of queries with all that the network reads of them."""

from typing import NamedTuple

import numpy as np
import torch
from pykeen.models import Model
from torch import Tensor

from pykeen_mixed.evidence.features import Evidence
from pykeen_mixed.graph.edges import EdgeIndex
from pykeen_mixed.models.declarations import declared
from pykeen_mixed.ranking.ranker import Ranker, log_totals

_DIMENSIONS, _SAMPLED = 96, 8192
_SHARES = ("paths", "links", "edges of the entity", "edges of the candidate", "fit")
"""Families whose small values matter, and so are read as logarithms."""


class Listing(NamedTuple):
    """``b`` queries with ``k`` candidates each, on the CPU."""

    candidates: Tensor
    """``(b, k)``. A short list ends in -1."""
    families: dict[str, Tensor]
    """Features ``(b, k, f)``."""
    scores: Tensor
    """The model's scores ``(b, n)``, with -inf for the known answers."""
    known: tuple[Tensor, Tensor, Tensor]
    """The row, the entity and the model's score of each known answer."""


def inputs(families: dict[str, Tensor]) -> Tensor:
    """The features ``(..., f)`` on the scales that the network reads. The first two are the model's own scores."""

    shares = torch.cat([families[name] for name in _SHARES], dim=-1)
    others = torch.cat([x for name, x in families.items() if name not in (*_SHARES, "gaps")], dim=-1)
    return torch.cat(
        [families["gaps"].clamp_min(-1e3), others.asinh(), (1000 * shares).log1p_(), shares.log1p_()], dim=-1
    )


Axes = tuple[Tensor, Tensor]
"""The main axes of a model's entities as columns, and their mean along those."""


def _tables(model: Model) -> list[Tensor]:
    parts = [part.tangent.float() for term in declared(model).terms(used=True) for part in term.components()]
    return parts or [torch.zeros(model.num_entities, 1)]


def main_axes(model: Model) -> Axes:
    """From an even sample of the entities."""
    sample = torch.cat([x[:: max(1, len(x) // _SAMPLED)] for x in _tables(model)], dim=1).double()
    mean = sample.mean(dim=0)
    axes = torch.linalg.eigh((sample - mean).T @ (sample - mean))[1][:, -_DIMENSIONS:]
    return axes.float(), (mean @ axes).float()


def unit_vectors(model: Model, axes: Axes | None = None) -> np.ndarray:
    """The directions of the model's entities from their mean, along their main axes or those given."""
    parts, (columns, mean) = _tables(model), axes or main_axes(model)
    vectors = sum(x @ own for x, own in zip(parts, columns.split([x.shape[1] for x in parts]), strict=True))
    return torch.nn.functional.normalize(vectors - mean).numpy()


@torch.inference_mode()
def list_candidates(ranker: Ranker, index: EdgeIndex, evidence: Evidence, queries: Tensor) -> Listing:
    """The listing of queries ``(b, 2)``, which lie on the model's device as the ``index`` of the evidence does."""
    scores, asked = ranker.scores(queries).float().cpu(), queries.cpu()
    lists, found = evidence.gather(asked.numpy(), scores.numpy())
    candidates, families = torch.from_numpy(lists), {name: torch.from_numpy(x) for name, x in found.items()}
    filled = candidates.where(candidates >= 0, asked[:, :1])
    forward = backward = scores.gather(1, filled)
    if ranker.model.use_inverse_triples:
        backward = ranker.reverse_scores(queries, filled.to(ranker.device)).float().cpu()
    rows, answers = (x.cpu() for x in index.answers(queries))
    known, whole = (rows, answers, scores[rows, answers]), log_totals(scores)
    scores[rows, answers] = -torch.inf
    # The first place is empty only if all are, so each list has a best.
    best = [x.where(candidates >= 0, x[:, :1]).amax(dim=1, keepdim=True) for x in (forward, backward)]
    listed = forward.where(candidates >= 0, -torch.inf)
    places = listed.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    share = forward - listed.logsumexp(dim=1, keepdim=True).maximum(best[0])
    own = {
        "gaps": torch.stack([forward - best[0], backward - best[1]], dim=-1),
        "scores": torch.stack(
            [forward - best[0], backward - best[1], share, forward - whole, forward, backward, places], dim=-1
        ),
    }
    families["neighbours' scores"] = families["neighbours' scores"] - best[0].unsqueeze(-1)
    return Listing(candidates, own | families, scores, known)
