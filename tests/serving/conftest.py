import pytest

import pykeen_mixed
from tests.prediction.test_job import JOB, NODES

MARKUP = '<img src=x onerror="document.title=1">=1+1'


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    nodes = NODES.assign(name=NODES["name"].replace({"Disease 17": MARKUP, "Drug 5": "=SUM(A1)"}))
    return pykeen_mixed.save(pykeen_mixed.pipeline(**JOB | {"nodes": nodes}), tmp_path_factory.mktemp("served"))
