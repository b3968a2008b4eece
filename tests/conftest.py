"""Keep every test on one thread, away from the user's PyKEEN folder, and off a GPU that is not there."""

import atexit
import gc
import os
import shutil
import sys
import tempfile
from types import SimpleNamespace

import pytest
import torch

from pykeen_mixed.cli import main

# PyKEEN fixes its folders when it is imported, so this cannot wait for a fixture.
os.environ["PYSTOW_HOME"] = tempfile.mkdtemp(prefix="pystow-")
atexit.register(shutil.rmtree, os.environ["PYSTOW_HOME"], ignore_errors=True)
os.environ["OMP_NUM_THREADS"] = "1"  # for the processes that tests start
torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    # PyKEEN's loops collect garbage after each epoch, which is slow while it has to visit every imported module.
    gc.collect()
    gc.freeze()


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run a command line in an empty folder, and check whether it succeeds."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["pykeen-mixed", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert bool(stopped.value.code) == fails, err
        if fails:
            assert (out, err.count("\n"), err[:7]) == ("", 1, "Error: "), err
        return SimpleNamespace(out=out, err=err)

    return run
