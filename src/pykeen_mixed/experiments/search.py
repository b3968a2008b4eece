"""PyKEEN's hyper-parameter search with our recommended settings."""

from typing import Any

from pykeen import hpo
from pykeen.datasets import get_dataset, has_dataset
from pykeen.losses import BCEWithLogitsLoss, loss_resolver
from pykeen.training import training_loop_resolver

from pykeen_mixed.data.datasets import to_dataset
from pykeen_mixed.errors import InputError
from pykeen_mixed.experiments.plan import Plan, with_schedule
from pykeen_mixed.presets.settings import merge
from pykeen_mixed.training.loop import FusedTrainingLoop
from pykeen_mixed.training.stopper import ValidationStopper

_SEARCHED = ("model", "loss", "optimizer", "lr_scheduler", "training")


def hpo_pipeline(**arguments: Any) -> hpo.HpoPipelineResult:
    """Search as :func:`pykeen.hpo.hpo_pipeline` does, with our recommended settings as the defaults.

    It searches the model's ``hpo_default``, the learning rate within a factor of 3 of the recommended one, and any
    range passed. A trial is one plain PyKEEN pipeline, in one stage, so that its saved configuration replays.
    """
    if staged := {"stages", "second_stage", "pretrained"} & set(arguments):
        raise InputError(f"a trial trains in one stage, so a search takes no {min(staged)!r}")
    plan = Plan(arguments, hpo.hpo_pipeline)
    if not len(plan.graph.valid):
        raise InputError("a search needs validation triples, and this graph has none")
    settings = plan.settings()
    if (arguments.get("model_kwargs") or {}).get("vacancy_bias"):
        raise InputError("a trial fits no vacancy bias; leave it out, and train the best settings with our pipeline")
    settings.get("model_kwargs", {}).pop("vacancy_bias", None)
    ranges = {"model_kwargs_ranges": plan.model.hpo_default}
    if rate := settings.get("optimizer_kwargs", {}).get("lr"):
        ranges["optimizer_kwargs_ranges"] = {"lr": {"type": float, "low": rate / 3, "high": rate * 3, "log": True}}
    settings = with_schedule(merge(ranges, settings))
    for prefix in _SEARCHED:  # PyKEEN searches only what has no value
        for name in settings.get(f"{prefix}_kwargs_ranges", {}):
            if not plan.is_given("", f"{prefix}_kwargs", name):
                settings.get(f"{prefix}_kwargs", {}).pop(name, None)
    if loss_resolver.lookup(settings.get("loss", plan.model.loss_default)) is BCEWithLogitsLoss:
        fixed = {"reduction": "mean", "pos_weight": None}
        fixed = {name: value for name, value in fixed.items() if name not in settings.get("loss_kwargs_ranges", {})}
        settings = merge({"loss_kwargs": fixed}, settings)
    if issubclass(training_loop_resolver.lookup(settings["training_loop"]), FusedTrainingLoop):
        if "negative_sampler_kwargs_ranges" in settings:
            raise InputError("PyKEEN searches the negatives of its own loop only; set negative_sampler_kwargs instead")
        if sampling := settings.pop("negative_sampler_kwargs", None):  # PyKEEN would drop them for any other loop
            settings["training_loop_kwargs"]["negative_sampler_kwargs"] = sampling
        epochs = settings["training_kwargs"].get("num_epochs", 50)
        if "stopper" not in settings:
            checks = {"frequency": max(1, epochs // 10), "patience": 4}
            settings = merge({"stopper": ValidationStopper, "stopper_kwargs": checks}, settings)
    data: dict[str, Any] = {"dataset": to_dataset(plan.graph, plan.inverse_triples)}
    if isinstance(name := arguments.get("dataset"), str) and has_dataset(name) and "dataset_kwargs" not in arguments:
        stock = get_dataset(dataset=name)
        if (stock.num_entities, stock.training.num_triples) == (len(plan.graph.entities), len(plan.graph.train)):
            data = {"dataset": name, "dataset_kwargs": {"create_inverse_triples": True}}  # a name can be saved
    return hpo.hpo_pipeline(model=plan.model, **data, **settings)
