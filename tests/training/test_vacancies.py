import numpy as np
import pytest
import torch

from pykeen_mixed import InputError, Predictor, fit_vacancy_bias, hpo_pipeline, load, load_graph, pipeline, save
from tests.models.cases import graph, make, random_model
from tests.oracle.models import all_scores
from tests.oracle.vacancies import fitted

QUICK = {
    "model": "MuRMP-autoKT",
    "model_kwargs": {"embedding_dim": 8, "vacancy_bias": True},
    "epochs": 8,
    "use_tqdm": False,
    "rerank": False,
}


@pytest.fixture(scope="module")
def towns():
    """Each person has one birthplace, which says nothing of their hobbies. Only a vacancy tells who lacks one."""
    rng = np.random.default_rng(0)
    rows = [[f"p{i}", "born in", f"town{rng.integers(5)}"] for i in range(300)]
    rows += [[f"p{i}", "likes", f"hobby{x}"] for i in range(300) for x in rng.choice(8, 2, replace=False)]
    return load_graph(rows, hold_out=["born in"])


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("case", ["extensions", "RotH"])
def test_the_fit_is_the_oracles_minimum(case, inverse, monkeypatch):
    monkeypatch.setattr("pykeen_mixed.ranking.ranker._SCORES", 1)
    triples = graph(entities=11, relations=3, triples=22, inverse=inverse)
    model = random_model(case, triples, vacancy_bias=True).double()
    scores, edges = all_scores(model).detach(), triples.mapped_triples.tolist()

    def rows(kind):
        if inverse:
            return lambda known: scores[known, kind]
        return lambda known: scores[:, kind // 2, known] if kind % 2 else scores[known, kind // 2]

    expected = [fitted(rows(kind), edges, kind) for kind in range(6)]
    assert fit_vacancy_bias(model, triples).tolist() == pytest.approx(expected, abs=1e-4)


def test_a_model_without_the_option_is_refused():
    with pytest.raises(InputError, match="vacancy_bias=True"):
        fit_vacancy_bias(make("MuRP", graph()), graph())


@pytest.mark.cpu
def test_it_finds_who_lacks_a_birthplace_and_is_saved(towns, tmp_path):
    result = pipeline(dataset=towns, **QUICK)
    without = pipeline(dataset=towns, **{**QUICK, "model_kwargs": {"embedding_dim": 8, "vacancy_bias": False}})
    assert result.get_metric("head.mrr") > without.get_metric("head.mrr") + 0.02
    gain = result.summary["validation_mrr"] - without.summary["validation_mrr"]
    assert result.summary["vacancy_gain"] == pytest.approx(gain)
    run, query = load(save(result, tmp_path / "run")), {"relation": "born in", "tail": "town0", "shares": True}
    assert run.predict(**query).equals(Predictor.of(result).predict(**query))
    assert run.predict(**query)["vacancy"].min() > 1
    exported = np.load(run.export(tmp_path / "vectors") / "relations.npz")["vacancy"]
    assert np.array_equal(exported, run.model.vacancies.bias)


def test_a_refit_and_a_warm_start_fit_their_own(towns):
    first, refitted = (pipeline(dataset=towns, refit=refit, **QUICK) for refit in (False, True))
    assert refitted.model.vacancies.bias[1] > 1
    assert not torch.equal(first.model.vacancies.bias, refitted.model.vacancies.bias)
    ids = np.concatenate([towns.train, towns.valid, towns.test])
    rows = np.c_[towns.entities[ids[:, 0]], towns.relations[ids[:, 1]], towns.entities[ids[:, 2]]].tolist()
    grown = pipeline(dataset=[*rows, ["p0", "knows", "p1"]], warm_start=first, use_tqdm=False, rerank=False)
    assert len(grown.model.vacancies.bias) == 6 and grown.model.vacancies.bias[1] > 1


def test_a_search_refuses_what_its_trials_would_ignore():
    with pytest.raises(InputError, match="fits no vacancy bias"):
        hpo_pipeline(dataset="nations", model="MuRP", model_kwargs={"vacancy_bias": True}, n_trials=1)
