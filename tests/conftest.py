"""Keep every test on one thread, away from the user's PyKEEN folder, and on the device that it asks for."""

import atexit
import gc
import os
import shutil
import sys
import tempfile
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch

from pykeen_mixed.cli import main

# PyKEEN fixes its folders when it is imported, so this cannot wait for a fixture.
os.environ["PYSTOW_HOME"] = tempfile.mkdtemp(prefix="pystow-")
atexit.register(shutil.rmtree, os.environ["PYSTOW_HOME"], ignore_errors=True)
os.environ["OMP_NUM_THREADS"] = "1"  # for the processes that tests start
torch.set_num_threads(1)
HAS_GPU = torch.cuda.is_available()


def pytest_addoption(parser):
    parser.addoption(
        "--on-gpu", action="store_true", help="run every test that is not marked cpu as if it were marked gpu"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test marked ``gpu`` gets a real one or else the emulated one. Any other test sees none."""
    from tests.gpu.emulation import fake_cuda

    if item.get_closest_marker("gpu") or (item.config.getoption("--on-gpu") and not item.get_closest_marker("cpu")):
        devices = nullcontext() if HAS_GPU else fake_cuda()
        with devices:
            return (yield)
    with patch("torch.cuda.is_available", lambda: False), patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""):
        return (yield)


def pytest_runtest_setup(item):
    if item.get_closest_marker("kernels") and not HAS_GPU:
        pytest.skip("needs a real CUDA device")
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
