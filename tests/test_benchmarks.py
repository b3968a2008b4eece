"""No test times anything, but the benchmarks must still fit the package."""

import importlib
import pkgutil
import re
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "benchmarks").glob("[a-z]*.py"))


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.stem)
def test_the_names_that_a_benchmark_imports_or_patches_exist(path):
    text = path.read_text("utf-8")
    targets = re.findall(r'patch\(\s*"([\w.]+)"', text)
    for module, names in re.findall(r"from (pykeen_mixed[\w.]*) import ([\w, ]+)", text):
        importlib.import_module(module)
        targets += [f"{module}.{name.split()[0]}" for name in names.split(",")]
    assert all(pkgutil.resolve_name(target) is not None for target in targets)
