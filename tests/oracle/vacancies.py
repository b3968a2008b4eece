"""The vacancy bias and its fit, triple by triple."""

import torch
from scipy.optimize import minimize_scalar


def is_vacant(triples, known, kind, candidate):
    relation, asks_for_head = divmod(kind, 2)
    edges = [(t, h) if asks_for_head else (h, t) for h, r, t in triples if r == relation]
    return all(other == known for other, answer in edges if answer == candidate)


def bias_of(model, triples, h, r, t):
    """For ids as ``score_hrt`` takes them."""
    queries = [(h, r, t)] if model.use_inverse_triples else [(h, 2 * r, t), (t, 2 * r + 1, h)]
    return sum(model.vacancies.bias[kind].item() * is_vacant(triples, e, kind, x) for e, kind, x in queries)


def fitted(rows, triples, kind):
    """The best bias of a kind. ``rows(known)`` gives the scores of all candidates without any."""
    relation, asks_for_head = divmod(kind, 2)
    edges = [(t, h) if asks_for_head else (h, t) for h, r, t in triples if r == relation]

    def loss(bias):
        total = bias**2
        for known, answer in edges:
            scores = rows(known)
            unknown = [x for x in range(len(scores)) if (known, x) not in edges]
            shifts = torch.tensor([bias * is_vacant(triples, known, kind, x) for x in unknown], dtype=torch.float64)
            total += (scores[unknown] + shifts).logsumexp(0).item() - bias * is_vacant(triples, known, kind, answer)
        return total

    return minimize_scalar(loss).x
