"""A search in a folder, which can be stopped and resumed."""

import json
import logging
from pathlib import Path
from typing import Any

import filelock
import optuna
from optuna.trial import TrialState
from sqlalchemy import URL

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.pipelines.checkpoints import fingerprint, require_same
from pykeen_mixed.pipelines.inputs import Inputs, recipe_for
from pykeen_mixed.pipelines.resuming import train_in
from pykeen_mixed.pipelines.search import hpo_pipeline
from pykeen_mixed.recipes.layers import Settings
from pykeen_mixed.runs.folder import claimed, replacing

logger = logging.getLogger(__name__)

SETTINGS, STORAGE, _NAME = "search.json", "study.db", "search"


def _finished(study: optuna.Study) -> int:
    return len(study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED)))


def search_in(folder: Path, graph: Graph, arguments: Settings, trials: int, seed: int, device: Any) -> dict[str, Any]:
    """Bring the search in a folder up to so many finished trials, train the best, and return that run's summary."""
    recipe_for(Inputs(graph), arguments | {"second_stage": "together"})  # so that a mistake leaves no folder
    identity = {**arguments, "seed": seed, **fingerprint(Inputs(graph), None)}
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "search.lock", blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(f"another search is writing to {folder}; stop it, or choose a new folder") from None
    with lock:
        if (folder / SETTINGS).exists():
            advice = "repeat its command, or choose a new folder"
            require_same(json.loads((folder / SETTINGS).read_bytes()), identity, "the search to resume", advice)
        with replacing(folder / SETTINGS) as draft:
            draft.write_text(json.dumps(identity, indent=1), "utf-8")
        storage = optuna.storages.RDBStorage(URL.create("sqlite", database=str(folder / STORAGE)).render_as_string())
        study = optuna.create_study(storage=storage, study_name=_NAME, direction="maximize", load_if_exists=True)
        quiet = {name: {"use_tqdm": False} for name in ("training_kwargs", "evaluation_kwargs")}
        options = {"dataset": graph, "storage": storage, "study_name": _NAME, "load_if_exists": True, "device": device}

        def search(count: int) -> Any:
            sampling = {"seed": (seed + len(study.trials)) % 2**32}
            return hpo_pipeline(**arguments, **options, **quiet, sampler_kwargs=sampling, n_trials=count)

        for number in range(_finished(study), trials):
            search(1)
            trial = study.trials[-1]
            outcome = (
                f"validation MRR {trial.value:.4f}" if trial.state == TrialState.COMPLETE else trial.state.name.lower()
            )
            logger.info("Trial %d of %d: %s with %s", number + 1, trials, outcome, trial.params)
        if not study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,)):
            raise InputError("no trial has finished; try more --trials, or a smaller --dim")
        (result := search(0)).save_to_directory(folder)
        best = result.best_arguments() | {"device": device, "use_tqdm": False}
        with claimed(folder / f"run-{study.best_trial.number}", resume=True) as place:
            summary = train_in(place, best, first_stage={})
        return {**(summary or {}), "best_parameters": study.best_params, "directory": str(place)}
