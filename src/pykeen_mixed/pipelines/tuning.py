"""The weights that validation chooses once the training is over. Each may be 0, so none can do harm there."""

from collections.abc import Callable

import torch
from pykeen.models import Model

from pykeen_mixed.models.declarations import declared
from pykeen_mixed.pipelines.experiment import Experiment
from pykeen_mixed.ranking.uncertainty import margin
from pykeen_mixed.training.stopper import Validation
from pykeen_mixed.training.vacancies import fit_vacancy_bias

Tried = dict[float, float]
"""The validation MRR of each weight tried."""
_LEAST_GAIN = 0.001


def best_of(tried: Tried) -> float:
    """The best weight; of equals, the first."""
    return max(tried, key=tried.__getitem__)


def _search(weigh: Callable[[float], None], validate: Validation, model: Model) -> tuple[Tried, float]:
    tried: Tried = {}
    each = {}

    def attempt(weights: list[float]) -> float:
        for weight in weights:
            weigh(weight)
            tried[weight], each[weight] = validate(model), validate.each
        return best_of(tried)

    best = attempt([0.0] + [4.0**power for power in range(-3, 3)])
    for factor in (2, 2**0.5) if best else ():
        best = attempt([best / factor, best * factor])
    weigh(best)
    return tried, margin((each[best] - each[0.0]).numpy())


@torch.no_grad()
def tune(experiment: Experiment, noise: dict[str, float]) -> dict[str, Tried]:
    """Weigh each stage that asks for it, then any vacancy bias. Without validation or a fixed weight, each is whole.

    :param noise: gets the gain that chance could give to each stage.
    """
    model, recipe, found = experiment.model, experiment.recipe, {}
    for stage in recipe.stages:
        if (weigh := experiment.stages[stage.name].weigh) is None:
            continue
        if stage.weight is not None:
            weigh(stage.weight)
        elif experiment.decides:
            found[stage.name], noise[stage.name] = _search(weigh, experiment.validate, model)
    if declared(model).vacancies is None or recipe.vacancy_weight == 0:
        return found
    if not experiment.decides:
        fit_vacancy_bias(model, experiment.training).mul_(recipe.vacancy_weight or 1.0)
        return found
    tried = {0.0: experiment.validate(model)}
    fitted = (bias := fit_vacancy_bias(model, experiment.training)).clone()
    for weight in (0.5, 1.0):
        bias.copy_(weight * fitted)
        if (mrr := experiment.validate(model)) > tried[0.0] + _LEAST_GAIN:  # less cannot be told from noise
            tried[weight] = mrr
    bias.copy_(best_of(tried) * fitted)
    return found | {"vacancy": tried}
