"""All stages of a recipe as one of PyKEEN's training loops, so that its own pipeline can run them."""

import importlib
from collections.abc import Mapping
from typing import Any

from pykeen.training import SLCWATrainingLoop

from pykeen_mixed.adapters.loops import OpenLoop


class StagedTrainingLoop(OpenLoop, SLCWATrainingLoop):
    """Trains as :func:`pykeen_mixed.pipeline` would. Of the stopper it uses the validation triples alone.

    :param recipe: what :func:`pykeen_mixed.configuration` wrote.
    """

    def __init__(self, *, recipe: Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.recipe = recipe

    def run(self, triples_factory: Any, **options: Any) -> list[float]:
        # By name, since PyKEEN imports this class while the layers above cannot be imported yet.
        train = importlib.import_module("pykeen_mixed.pipelines.configuration").train_stages
        validation = getattr(options.get("stopper"), "evaluation_triples_factory", None)
        self.losses_per_epochs = train(self, triples_factory, validation, options.get("use_tqdm", True))
        return self.losses_per_epochs
