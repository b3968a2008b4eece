"""Rules about the source that import-linter cannot state."""

import ast
import importlib
import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pykeen.models import Model

import pykeen_mixed

ROOT = Path(pykeen_mixed.__file__).parent
SOURCES = {path.relative_to(ROOT): ast.parse(path.read_text("utf-8")) for path in sorted(ROOT.rglob("*.py"))}
OF_NAMED_TUPLES = {"_replace", "_asdict", "_make", "_fields"}


def outside(package):
    for path, tree in SOURCES.items():
        if path.parts[0] != package and path.stem != "__main__":
            name = ".".join(("pykeen_mixed", *path.with_suffix("").parts)).removesuffix(".__init__")
            yield importlib.import_module(name), tree


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name not in OF_NAMED_TUPLES


def own_names(tree):
    """The methods, fields and attributes that a module defines."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            yield getattr(node, "attr", None) or getattr(node, "id", "")


def test_only_the_adapters_use_private_names_of_other_packages():
    ours, found = {name for _, tree in outside("adapters") for name in own_names(tree)}, []
    for module, tree in outside("adapters"):
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and is_private(node.attr) and node.attr not in ours:
                found.append((module.__name__, node.attr))
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names = ".".join([getattr(node, "module", ""), *(x.name for x in node.names)]).split(".")
                found += [(module.__name__, name) for name in names if is_private(name)]
        for _, cls in inspect.getmembers(module, inspect.isclass):
            bases = [x for x in cls.__mro__ if x.__module__.partition(".")[0] in ("pykeen", "torch")]
            theirs = {name for base in bases for name in vars(base) if is_private(name)} - {
                "_abc_impl",
                "_backward_cls",
            }
            found += [(cls, name) for name in theirs & set(vars(cls)) if cls.__module__ == module.__name__]
    assert not found


def test_only_the_models_ask_for_the_class_of_a_model_or_the_name_of_a_stage():
    found = []
    for module, tree in outside("models"):
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("isinstance", "issubclass"):
                classes = [getattr(module, x.id, None) for x in ast.walk(node.args[1]) if isinstance(x, ast.Name)]
                models = [x for x in classes if isinstance(x, type) and issubclass(x, Model)]
                found += [(module.__name__, x) for x in models if x.__name__ not in ("Model", "ERModel")]
            elif isinstance(node, ast.Compare) and not module.__name__.endswith("migrations"):
                words = {x.value for x in ast.walk(node) if isinstance(x, ast.Constant)}
                found += [(module.__name__, x) for x in words & {"embeddings", "updater", "base", "curved"}]
    assert not found


@pytest.mark.parametrize(
    "removal",
    [
        "sys.modules['pykeen_mixed.adapters.hoisting'] = None",
        "torch.ops.mkldnn = type('Without', (), {})()",
    ],
)
def test_training_goes_on_without_a_private_speed_up(removal):
    script = f"""
import sys, torch, pykeen.models
from pykeen_mixed import FusedTrainingLoop
from pykeen_mixed.adapters import onednn
from tests.models.cases import graph, make
assert not onednn._types.cache_info().misses, "importing PyKEEN probed oneDNN"
triples = graph(600, triples=300, inverse=True)
def train(**options):
    model = make("DistMult", triples, embedding_dim=16, loss="crossentropy", regularizer=None)
    return FusedTrainingLoop(model=model, triples_factory=triples, candidates="all", **options).train(triples, 1, 600)
{removal}
assert abs(train(compile={"hoisting" in removal})[0] - train()[0]) < 1e-4
"""
    root = {"PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "without torch.compile" not in done.stderr
