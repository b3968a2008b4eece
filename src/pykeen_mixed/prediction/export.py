"""A model's vectors with their labels, for other programs."""

import json
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pykeen_mixed.drafts import drafted
from pykeen_mixed.errors import InputError
from pykeen_mixed.models.components import COORDINATES
from pykeen_mixed.models.declarations import declared
from pykeen_mixed.prediction.output import write_table
from pykeen_mixed.runs.folder import free_folder
from pykeen_mixed.runs.run import Run
from pykeen_mixed.scoring.base import as_real

FORMATS = ("npz", "parquet", "tsv", "csv")
_MOST_PADDED = 2**30


def _array(x: Tensor) -> np.ndarray:
    x = as_real(x).detach().cpu()
    return (x.flatten(1) if x.ndim > 1 else x).numpy()


@torch.inference_mode()
def vectors_of(run: Run, coordinates: str | None) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Named arrays with a row for each entity, those with a row for each relation id, and what they mean."""
    if coordinates not in (None, *COORDINATES):
        raise InputError(f"coordinates must be one of {', '.join(COORDINATES)}, not {coordinates!r}")
    model = declared(run.model.eval())
    if not model.terms():
        raise InputError(f"{type(run.model).__name__} has no entity vectors")
    entities: dict[str, Tensor] = {}
    relations: dict[str, Tensor] = {}
    described = []
    for term in model.terms():
        for part in term.components():
            if part.is_mean and coordinates not in (None, "tangent"):
                raise InputError("this model has a curvature for each relation, so only tangent coordinates")
            name, chosen = part.name.replace(" ", ""), (coordinates or part.native) if part.curvature else part.native
            entities[name] = part.coordinates(chosen)
            described.append({"name": name, "coordinates": chosen})
        entities, relations = entities | term.entity_tables(), relations | term.relation_tables()
    relations |= model.relation_biases()
    flat = {"kind": "flat", "dimension": next(iter(entities.values())).shape[1], "curvature": 0.0, "weight": 1.0}
    meaning = {
        "model": type(run.model).__name__,
        "options": run.blueprint["options"],
        "components": [{**x, **y} for x, y in zip(described, model.geometry() or [flat], strict=True)],
    }
    meaning["pairs"] = {
        "rotations": "coordinate i with coordinate i + dimension // 2, as the real and the imaginary part",
        "complex tables of PyKEEN's models": "real and imaginary parts alternate",
    }
    if hasattr(model, "curved_weight"):
        meaning["curved_weight"] = model.curved_weight
    return {k: _array(x) for k, x in entities.items()}, {k: _array(x) for k, x in relations.items()}, meaning


def _frames(blocks: dict[str, np.ndarray]) -> Iterator[pd.DataFrame]:
    for start in range(0, len(blocks["label"]), 8192):
        parts = [
            pd.DataFrame(x[start : start + 8192]).set_axis(
                [name] if x.ndim == 1 else [f"{name}_{i}" for i in range(x.shape[1])], axis=1
            )
            for name, x in blocks.items()
        ]
        yield pd.concat(parts, axis=1)


def _write_arrays(blocks: dict[str, Any], path: Path) -> None:
    """NumPy pads every text to the longest, so the texts alone are compressed, a few at a time."""
    np.savez(path, **{name: x for name, x in blocks.items() if x.dtype != object})
    for name, texts in ((name, x) for name, x in blocks.items() if x.dtype == object):
        kind = np.dtype(f"<U{max(1, *(lengths := list(map(len, texts))))}")
        if kind.itemsize * len(texts) > max(_MOST_PADDED, 64 * sum(lengths)):
            raise InputError(f"NumPy would pad every {name} to {max(lengths):,} characters; export as parquet or csv")
        with (
            zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive,
            archive.open(f"{name}.npy", "w", force_zip64=True) as file,
        ):
            np.lib.format.write_array_header_1_0(
                file, {"descr": kind.str, "fortran_order": False, "shape": texts.shape}
            )
            for part in np.array_split(texts, 1 + kind.itemsize * len(texts) // 2**22):
                file.write(part.astype(kind).tobytes())


def export(run: Run, directory: str | os.PathLike, format: str, coordinates: str | None) -> Path:
    """Write the tables ``entities`` and ``relations``, ``geometry.json``, and the score's own weights if it has any."""
    if format not in FORMATS:
        raise InputError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    folder = free_folder(directory)
    entities, relations, meaning = vectors_of(run, coordinates)
    copies = 2 if run.model.use_inverse_triples else 1
    labels = np.repeat(run.graph.relations, copies)
    described = {"name": run.graph.names, "kind": run.graph.kinds}
    tables = {
        "entities": {"label": run.graph.entities, **{k: x for k, x in described.items() if x is not None}, **entities},
        "relations": {"label": labels, "inverse": np.arange(len(labels)) % copies == 1, **relations},
    }
    own: dict[str, Any] = {k: x.cpu().numpy() for k, x in declared(run.model).terms()[0].score_weights().items()}
    folder.parent.mkdir(parents=True, exist_ok=True)
    with drafted(folder) as draft:
        draft.mkdir()
        for name, blocks in tables.items():
            if format == "npz":
                _write_arrays(blocks, draft / f"{name}.npz")
            else:
                write_table(_frames(blocks), draft / f"{name}.{format}")
        if own:
            np.savez(draft / "interaction.npz", **own)
        (draft / "geometry.json").write_text(json.dumps(meaning, indent=2) + "\n", encoding="utf-8")
    return folder
