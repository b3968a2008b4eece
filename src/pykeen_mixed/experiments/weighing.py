"""The weights that validation chooses once the training is over. Each may be 0, so none can do harm there."""

import torch
from pykeen.triples import CoreTriplesFactory

from pykeen_mixed.models import MixedSum, ScoreModel
from pykeen_mixed.training.stopper import Validation
from pykeen_mixed.training.vacancies import fit_vacancy_bias

Tried = dict[float, float]
"""The validation MRR of each weight tried."""
_LEAST_GAIN = 0.001


def best_of(tried: Tried) -> float:
    """The best weight; of equals, the first."""
    return max(tried, key=tried.__getitem__)


@torch.no_grad()
def choose_curved_weight(model: MixedSum, validation: Validation) -> Tried:
    """Give the curved term the weight with the best validation MRR."""
    tried: Tried = {}

    def attempt(weights: list[float]) -> float:
        for weight in weights:
            model.curved_weight = weight
            tried[weight] = validation(model)
        return best_of(tried)

    best = attempt([0.0] + [4.0**power for power in range(-3, 3)])
    for factor in (2, 2**0.5) if best else ():
        best = attempt([best / factor, best * factor])
    model.curved_weight = best
    return tried


def choose_vacancy_bias(
    model: ScoreModel, training: CoreTriplesFactory, validation: Validation, without: float | None
) -> Tried:
    """Fit the vacancy bias, and keep all, half or none of it.

    A weight that gains too little to tell from noise is not listed.

    :param without: the model's validation MRR so far, if it is known.
    """
    tried = {0.0: validation(model) if without is None else without}
    bias = fit_vacancy_bias(model, training)
    fitted = bias.clone()
    for weight in (0.5, 1.0):
        bias.copy_(weight * fitted)
        if (mrr := validation(model)) > tried[0.0] + _LEAST_GAIN:
            tried[weight] = mrr
    bias.copy_(best_of(tried) * fitted)
    return tried
