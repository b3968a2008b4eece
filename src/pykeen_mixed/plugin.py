"""Adds our classes to PyKEEN's resolvers. Importing this module is all that it takes."""

import warnings
from typing import Any

from pykeen.evaluation import evaluator_resolver
from pykeen.lr_schedulers import lr_scheduler_resolver, lr_schedulers_hpo_defaults
from pykeen.models import model_resolver
from pykeen.nn import representation_resolver
from pykeen.nn.init import initializer_resolver
from pykeen.nn.modules import interaction_resolver
from pykeen.stoppers import stopper_resolver
from pykeen.training import training_loop_resolver

from pykeen_mixed.models.graph import M2GCN, M2GNN
from pykeen_mixed.models.isometries import AttH, RefH, RotH
from pykeen_mixed.models.product import MuRMP, MuRMPAutoK, MuRMPAutoKT, MuRMPAutoT, MuRP, MuRS
from pykeen_mixed.models.sums import MIGTF, MIGTFQR, MixedSum
from pykeen_mixed.models.tetrahedron import TPTF
from pykeen_mixed.nn.representations import OrthonormalRepresentation, small_normal_
from pykeen_mixed.nn.updater import GraphUpdaterRepresentation
from pykeen_mixed.ranking.evaluator import FusedEvaluator
from pykeen_mixed.scoring.isometries import AttHInteraction, RefHInteraction, RotHInteraction
from pykeen_mixed.scoring.product import ProductManifoldInteraction
from pykeen_mixed.scoring.sum import MIGTFInteraction, SumInteraction
from pykeen_mixed.scoring.tetrahedron import TPTFInteraction
from pykeen_mixed.training.loop import FusedTrainingLoop
from pykeen_mixed.training.schedule import RampLR
from pykeen_mixed.training.staged import StagedTrainingLoop
from pykeen_mixed.training.stopper import ValidationStopper

MODELS = (
    *(M2GNN, M2GCN, MuRP, MuRS, MuRMP, MuRMPAutoK, MuRMPAutoT, MuRMPAutoKT),
    *(TPTF, MIGTF, MIGTFQR, MixedSum, RotH, RefH, AttH),
)
INTERACTIONS = (
    *(ProductManifoldInteraction, TPTFInteraction, MIGTFInteraction, SumInteraction),
    *(RotHInteraction, RefHInteraction, AttHInteraction),
)
REPRESENTATIONS = (GraphUpdaterRepresentation, OrthonormalRepresentation)


def register(resolver: Any, *elements: Any) -> None:
    """Register under the plain name if it is free, and under ``mixed-NAME`` in any case."""
    for element in elements:
        name = element.__name__
        resolver.register(element, synonyms=[f"mixed-{name}"], raise_on_conflict=False)
        if resolver.lookup(name) is not element:
            warnings.warn(f"the name {name} is taken in PyKEEN; ours is 'mixed-{name}'", RuntimeWarning, stacklevel=2)


register(model_resolver, *MODELS)
register(interaction_resolver, *INTERACTIONS)
register(representation_resolver, *REPRESENTATIONS)
register(initializer_resolver, small_normal_)
register(training_loop_resolver, FusedTrainingLoop, StagedTrainingLoop)
register(lr_scheduler_resolver, RampLR)
lr_schedulers_hpo_defaults[RampLR] = {}  # type: ignore[index]  # PyKEEN's search expects an entry
register(stopper_resolver, ValidationStopper)
register(evaluator_resolver, FusedEvaluator)
