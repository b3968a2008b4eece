"""Checkpoints and manifests of earlier releases, in today's form."""

from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from pykeen_mixed.runs.folder import CHECKPOINT, MANIFEST, read_manifest

_INPUTS = ("warm start", "entities", "relations", "train triples", "valid triples", "test triples", "negatives")


def reading_for(folder: Path) -> dict[str, Any]:
    """The arguments of ``load_graph`` that split a file as the release did that began the run in a folder."""
    outline = b""
    with suppress(OSError, SafetensorError), safe_open(folder / CHECKPOINT, "np") as file:
        outline = file.get_tensor("outline").tobytes()
    is_old = outline.startswith(b'{"items": [["fingerprint"')
    is_old |= (folder / MANIFEST).exists() and "fingerprint" in read_manifest(folder)
    return {"first_rule": is_old}


def upgraded(record: dict[str, Any], epochs: int | None) -> dict[str, Any]:
    """Give a record of release 0.1.0 or 0.2.0 the ``recipe``, ``inputs`` and ``trainers`` that it lacks.

    Those releases stored a flat ``fingerprint`` of their settings, with a warm start's epochs not yet shortened.

    :param epochs: what the resuming command gives, which they required to be what the first one gave.
    """
    if "fingerprint" not in record:
        return record
    whole: dict[str, Any] = {}
    for name, value in record["fingerprint"].items():
        *path, last = name.split(".")
        reduce(lambda level, key: level.setdefault(key, {}), path, whole)[last] = value
    stages = [{**x, "name": name.removesuffix(" stage")} for name, x in whole.items() if name.endswith(" stage")]
    for stage in stages:
        training, stage["refines"] = stage["training_kwargs"], stage["name"] == "updater"
        if whole["preset"] and training != whole["training_kwargs"] | {"num_epochs": training["num_epochs"]}:
            stage["epochs_from"] = "stage"
        if whole["warm start"] and not (stage["refines"] or epochs or whole["preset"]):
            training["num_epochs"] = max(1, training["num_epochs"] // 4)
    second_stage = whole.get("second_stage", "apart") if len(stages) > 1 else "together"
    recipe = whole | {"random_seed": whole["seed"], "stages": stages, "second_stage": second_stage}
    recipe["inverse_triples"] = whole["model"] not in ("RGCN", "R-GCN")
    for refit in record.get("jobs", [])[1:]:  # it lacked the stages in which validation had kept no epoch
        for number, first in enumerate(record["jobs"][0]["stages"]):
            if first["best_epoch"] == 0:
                refit["stages"].insert(number, first | {"history": []})
                refit["job"]["finished_stages"] += number <= refit["job"]["finished_stages"]
    trainers = [
        {
            "weights": job["weights"],
            "stages": [[x["history"], x["best_epoch"], x["validation_mrr"], x["mrr_before"]] for x in job["stages"]],
            "finished": job["job"]["finished_stages"],
            "tried": {name: x for name in ("curved", "vacancy") if (x := job["job"].get(f"{name}_weights"))},
            "seconds": job["job"]["train_seconds"],
            "loop": job["loop"],
        }
        for job in record.get("jobs", [])
    ]
    return record | {"recipe": recipe, "inputs": {name: whole[name] for name in _INPUTS}, "trainers": trainers}
