import functools

import pytest

import pykeen_mixed
from pykeen_mixed.prediction.predictor import Predictor


@functools.cache
def _trained(model, inverse=True, rerank=False, **options):
    arguments = {"dataset_kwargs": {"create_inverse_triples": inverse}, "second_stage": "together", "stopper": "nop"}
    return pykeen_mixed.pipeline(
        dataset="nations",
        model=model,
        model_kwargs={"embedding_dim": 6, **options},
        epochs=2,
        rerank=rerank,
        **arguments,
    )


@pytest.fixture
def run_of():
    return lambda *arguments, **options: Predictor.of(_trained(*arguments, **options))


@pytest.fixture
def run(run_of):
    return run_of("MuRMP-autoKT")
