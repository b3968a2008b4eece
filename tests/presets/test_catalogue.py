import json

import pytest

from pykeen_mixed import load_graph
from pykeen_mixed.experiments.job import Job
from pykeen_mixed.presets.catalogue import KINDS, presets
from pykeen_mixed.presets.records import OURS, Experiment

NATIONS = load_graph("nations")
PAPERS = "murp murs murmp murmp-autok murmp-autot murmp-autokt m2gcn m2gnn tucker roth tptf mig-tf mig-tf-qr"


def test_both_papers_have_presets_and_published_figures_on_all_three_graphs():
    for dataset in ("wn18rr", "fb15k237", "yago310"):
        for model in PAPERS.split():
            for kind in ("paper", "tuned"):
                assert presets()[f"{kind}-{model}-{dataset}"].published or (model, dataset) == ("m2gcn", "yago310")
    assert all(preset.kind in KINDS and preset.source for preset in presets().values())


@pytest.mark.parametrize("name", [name for name in presets() if not name.startswith("paper-murmp-")])
def test_a_preset_trains_and_only_extended_ones_use_extensions(name):
    small = {"embedding_dim": 4, **({"curved_dim": 4} if name == "best-fb15k237" else {})}
    few = {"batch_size": 500, "num_epochs": 1}
    graph = type(NATIONS)(NATIONS.entities, NATIONS.relations, NATIONS.train[:40], NATIONS.valid[:5], NATIONS.test)
    job = Job(dataset=graph, preset=name, model_kwargs=small, training_kwargs=few, use_tqdm=False)
    job.train()
    assert all(len(stage.history) == 1 for stage in job.stages)
    assert bool(job.describe()["extensions"]) == (presets()[name].kind in ("extended", "best"))


def test_every_recorded_run_has_the_settings_that_its_preset_has_today():
    paths = list(OURS.glob("*.json"))
    assert paths
    for path in paths:
        record = json.loads(path.read_text())
        assert Experiment(record["dataset"], record["preset"], record["overrides"]).path(OURS, record["seed"]) == path
