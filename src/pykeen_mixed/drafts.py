"""New files and folders that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pykeen_mixed.errors import InputError


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A path at which to write a file or a folder. It then becomes ``path``, which may be an empty folder."""
    is_folder = path.is_dir()
    workshop = Path(tempfile.mkdtemp(prefix=".draft-", dir=path if is_folder else path.parent))
    try:
        yield (draft := workshop / "draft")
        if is_folder:  # it may be the current folder or a mount, so it stays
            for file in draft.iterdir():
                file.rename(path / file.name)
        elif os.path.lexists(path):
            raise InputError(f"{path} has just been made by another program; choose a new name")
        else:
            draft.rename(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(f"could not write {path}: {error.strerror}") from error
    finally:
        shutil.rmtree(workshop, ignore_errors=True)
