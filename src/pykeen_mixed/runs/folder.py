"""The folder of a run. It is complete once ``run.json`` is in it. Nothing here imports torch."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors.numpy

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.readers.reading import as_path, no_such_path

FORMAT = 2
MANIFEST, WEIGHTS, TRIPLES, LABELS = "run.json", "weights.safetensors", "triples.safetensors", "labels.json"
RERANKER, FINAL_WEIGHTS, FINAL_RERANKER = (
    f"{name}.safetensors" for name in ("reranker", "final-weights", "final-reranker")
)
CONTENTS = (WEIGHTS, TRIPLES, LABELS, RERANKER, FINAL_WEIGHTS, FINAL_RERANKER)
"""A run has the first three, and any others that its manifest has a digest of."""
CHECKPOINT = "checkpoint.safetensors"
UNFINISHED = "unfinished"
"""The file that the process which writes the folder has locked. The lock ends with the process."""
_DRAFTS = (f"{MANIFEST}.part", f"{CHECKPOINT}.part", ".tmp??????")
"""Files in the making. The last are those of safetensors."""


def is_unfinished(folder: Path) -> bool:
    """Whether a run has begun in the folder and not ended."""
    return (folder / UNFINISHED).exists() or (folder / CHECKPOINT).exists()


def free_folder(directory: str | os.PathLike, resume: bool = False) -> Path:
    """The path of a folder that is new or empty or, to ``resume``, holds a run."""
    if directory == "":
        raise InputError("the name of the folder is empty; give a path")
    folder = as_path(directory)
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return folder
    if resume and ((folder / MANIFEST).exists() or is_unfinished(folder)):
        return folder
    if (folder / MANIFEST).exists():
        cause = "already holds a run"
    elif is_unfinished(folder):
        cause = "holds a run that is in progress, or was stopped and goes on with train --resume"
    else:
        cause = "is not empty" if folder.is_dir() else "is a file"
    raise InputError(f"{folder} {cause}; choose a new folder")


def _new_folder() -> Path:
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (folder := Path(f"run-{number}")).mkdir()
            break
    return folder


def _clear(folder: Path) -> None:
    for pattern in _DRAFTS if (folder / MANIFEST).exists() else (*_DRAFTS, *CONTENTS):
        for path in folder.glob(pattern):
            path.unlink()


@contextmanager
def claimed(directory: str | os.PathLike | None, resume: bool = False) -> Iterator[Path]:
    """Take a :func:`free_folder`, by default the first ``run-N``. Only a complete run and a checkpoint stay in it."""
    folder = _new_folder() if directory is None else free_folder(directory, resume)
    is_new = directory is None or not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / UNFINISHED, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is writing to {folder}; stop it, or choose a new folder") from None
    try:
        if not resume and ((folder / MANIFEST).exists() or (folder / CHECKPOINT).exists()):
            raise InputError(f"another run has just been saved to {folder}; choose a new folder")
        _clear(folder)
        yield folder
    finally:
        with suppress(OSError):  # a folder that can no longer be written must not hide the first error
            _clear(folder)
            (folder / UNFINISHED).unlink()
        lock.release()
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of ``path`` once it is whole on the disk."""
    draft = path.with_name(f"{path.name}.part")
    try:
        yield draft
        _sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    """Write ``run.json`` atomically."""
    with replacing(folder / MANIFEST) as draft:
        draft.write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def complete(folder: Path, manifest: dict[str, Any]) -> None:
    """Mark a claimed folder whose contents are written as complete, in one atomic step."""
    names = [name for name in CONTENTS if (folder / name).exists()]
    for name in names:
        _sync(folder / name)
    digests = {name: _digest(folder / name) for name in names}
    replace_manifest(folder, {"format": FORMAT, **manifest, "sha256": digests})


def amend(folder: Path, **entries: Any) -> None:
    """Replace entries in the manifest of a complete run, atomically."""
    replace_manifest(folder, {**read_manifest(folder), **entries})


def damaged(folder: Path, cause: str) -> InputError:
    """The error for a run that cannot be trusted."""
    return InputError(f"the run in {folder} is damaged: {cause}; copy it again or train anew")


def read_manifest(directory: str | os.PathLike) -> dict[str, Any]:
    """The contents of ``run.json``, if the folder holds a complete run in a format that this version reads."""
    folder = as_path(directory)
    if not folder.exists():
        raise InputError(no_such_path(folder))
    if not (folder / MANIFEST).is_file():
        if is_unfinished(folder):
            raise InputError(f"the run in {folder} is unfinished; wait for it, or go on with train --resume")
        raise InputError(f"{folder} is not a saved run, which has a {MANIFEST}; give the folder that train wrote")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] <= FORMAT:
            return manifest
    except (ValueError, KeyError, TypeError):
        raise damaged(folder, f"{MANIFEST} cannot be read") from None
    raise InputError(
        f"the run in {folder} has format {manifest['format']}, and this version reads up to {FORMAT}; "
        "upgrade pykeen-mixed"
    )


def verified(folder: Path, manifest: dict[str, Any], name: str) -> Path:
    """The path of a file of the run, if it is as it was saved."""
    if not (folder / name).is_file():
        raise damaged(folder, f"{name} is missing")
    digests = manifest.get("sha256")
    if not isinstance(digests, dict) or _digest(folder / name) != digests.get(name):
        raise damaged(folder, f"{name} has changed since it was saved")
    return folder / name


def verify(folder: Path) -> None:
    """Refuse a run of which any file is not as it was saved."""
    manifest = read_manifest(folder)
    for name in CONTENTS[:3] + tuple(name for name in CONTENTS[3:] if name in manifest["sha256"]):
        verified(folder, manifest, name)


def read_graph(directory: str | os.PathLike) -> Graph:
    """The labels and splits of a run."""
    manifest, folder = read_manifest(directory), as_path(directory)
    labels = json.loads(verified(folder, manifest, LABELS).read_bytes())
    arrays: dict[str, Any] = {name: np.array(x, dtype=object) for name, x in labels.items()}
    arrays |= safetensors.numpy.load_file(verified(folder, manifest, TRIPLES))
    return Graph(**arrays, **{name: tuple(manifest.get(name, ())) for name in ("notes", "carved", "symmetric")})  # type: ignore[arg-type]
