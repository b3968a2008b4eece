"""Registration with PyKEEN, in processes that have imported neither it nor us."""

import json
import subprocess
import sys
import warnings

import pytest
from class_resolver import ClassResolver
from click.testing import CliRunner
from pykeen.cli import main

from pykeen_mixed import plugin

CHECK = """
import importlib, sys, types, warnings
assert not any(name.startswith(("pykeen", "_pykeen")) for name in sys.modules)
warnings.filterwarnings("error", message=".*(pykeen_mixed|is taken).*")
{}
from pykeen.models import model_resolver
from pykeen.evaluation import evaluator_resolver
from pykeen.nn import representation_resolver
from pykeen.nn.modules import interaction_resolver
from pykeen.training import training_loop_resolver
for resolver, name in [
    (model_resolver, "M2GNN"), (model_resolver, "MIG-TF-QR"), (interaction_resolver, "product-manifold"),
    (representation_resolver, "graph-updater"), (training_loop_resolver, "fused"), (evaluator_resolver, "fused"),
]:
    assert resolver.lookup(name).__module__.startswith("pykeen_mixed."), name
assert type(sys.modules["pykeen"]) is types.ModuleType
"""
NOT_LOADED = "assert not {{{}}} & set(sys.modules)"
FIRST_IMPORTS = [
    "import pykeen.models; " + NOT_LOADED.format("'matplotlib', 'numba', 'pykeen.pipeline'"),
    "import pykeen.nn",
    "import pykeen.training",
    "import pykeen.evaluation",
    "import pykeen.stoppers",
    "import pykeen.datasets; " + NOT_LOADED.format("'pykeen_mixed'"),
    "import pykeen.cli; assert 'm2gnn' in pykeen.cli.train.commands",
    "import pykeen_mixed; " + NOT_LOADED.format("'pykeen'") + "; pykeen_mixed.M2GNN",
    "import pykeen_mixed.models",
    "import pykeen_mixed.scoring.base",
    "import pykeen_mixed.training.loop",
    "import pykeen_mixed.plugin",
    "import pykeen_mixed.graph.sources",
]
STOCK_RUN = """
import json, sys, types, warnings
if {absent}:
    sys.modules["_pykeen_mixed_hook"] = hook = types.ModuleType("hook")
    hook.__getattr__ = lambda name: getattr(sys.modules.get("pykeen.datasets"), name)
import torch
from pykeen.datasets import dataset_resolver
from pykeen.pipeline import pipeline
result = pipeline(dataset="Nations", model="TransE", epochs=1, random_seed=0, device="cpu", use_tqdm=False)
assert ("pykeen_mixed" in sys.modules) != {absent}
state = [torch.get_num_threads(), torch.get_float32_matmul_precision(), torch.rand(1).item()]
with open({path!r}, "w") as file:
    json.dump([result.losses, result.get_metric("mrr"), sorted(dataset_resolver.lookup_dict), state], file)
"""


def succeeds(code):
    return subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("first", FIRST_IMPORTS, ids=lambda code: code.split()[1].rstrip(";"))
def test_we_are_registered_whatever_is_imported_first(first):
    assert succeeds(CHECK.format(first))


def test_installing_changes_nothing_for_pykeens_own_models(tmp_path):
    paths = {absent: tmp_path / f"{absent}.json" for absent in (False, True)}
    assert all(succeeds(STOCK_RUN.format(absent=absent, path=str(path))) for absent, path in paths.items())
    assert json.loads(paths[False].read_text()) == json.loads(paths[True].read_text())


def test_a_broken_plug_in_leaves_pykeen_working():
    assert succeeds(
        "import sys, warnings\n"
        "sys.modules['pykeen_mixed.plugin'] = None\n"
        "with warnings.catch_warnings(record=True) as caught:\n"
        "    from pykeen.models import TransE\n"
        "assert sum('pykeen_mixed is not registered' in str(x.message) for x in caught) == 1"
    )


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("models", [cls.__name__ for cls in plugin.MODELS]),
        ("training-loops", ["fused"]),
        ("evaluators", ["fused"]),
    ],
)
def test_pykeen_ls_lists_us(kind, names):
    result = CliRunner().invoke(main, ["ls", kind], catch_exceptions=False)
    assert [name for name in names if name not in result.stdout] == []


def test_a_taken_name_stays_with_its_owner():
    theirs, ours = type("MuRP", (), {}), plugin.MuRP
    resolver = ClassResolver([theirs], base=object, suffix="")
    with pytest.warns(RuntimeWarning, match="mixed-MuRP") as caught:
        plugin.register(resolver, ours, plugin.MuRS)
    assert len(caught) == 1
    assert [resolver.lookup(name) for name in ("MuRP", "mixed-MuRP", "MuRS")] == [theirs, ours, plugin.MuRS]
    with warnings.catch_warnings(action="error"):
        plugin.register(resolver, plugin.MuRS)
