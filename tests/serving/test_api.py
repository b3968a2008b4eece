import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from pykeen_mixed import Predictor, load
from pykeen_mixed.serving.app import create_app
from pykeen_mixed.serving.guards import MOST_BYTES

pytestmark = pytest.mark.cpu  # the emulation does not reach other threads
QUERY = {"head": "Drug 7", "relation": "treats"}


@pytest.fixture(scope="module")
def client(folder):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with TestClient(create_app(load(folder)), base_url="http://localhost:8000") as client:
        yield client
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("route", "options"),
    [
        ("predict", {**QUERY, "top": 3, "why": True, "probability": True, "shares": True, "include_known": True}),
        ("predict", {"head": "C7", "tail": "D1"}),
        ("explain", {**QUERY, "tail": "D19"}),
        ("missing", {"relation": "treats", "top": 3, "kind": "drug"}),
        ("neighbours", {"entity": "Drug 7", "top": 2}),
    ],
)
def test_a_route_returns_its_commands_json(client, cli, folder, route, options):
    words = [
        [x] if name == "entity" else [f"--{name.replace('_', '-')}", x][: 1 + (x is not True)]
        for name, x in options.items()
    ]
    expected = json.loads(cli(route, folder, *(x for own in words for x in own), "--json").out)
    assert client.get(f"/api/{route}", params=options).json() == expected
    assert f"/api/{route}" in client.get("/openapi.json").json()["paths"]


def test_batches_and_further_triples(client):
    added = [["new", "binds", "G3"], ["new", "binds", "G15"]]
    body = {"queries": [["new", "treats", None], ["?", "treats", "nowhere"]], "top": 2, "with": added}
    assert [row["note"] for row in client.post("/api/predict", json=body).json()] == ["", "", "unknown tail"]
    body = {"triples": [["new", "treats", "D3"], ["new", "treats", "D4"]], "with": added, "probability": True}
    good, bad = client.post("/api/predict", json=body).json()
    assert good["probability"] > bad["probability"]
    assert client.post("/api/explain", json={"head": "new", "relation": "treats", "tail": "D3", "with": added}).json()[
        "reasons"
    ]
    assert client.get("/api/predict", params={"head": "new", "relation": "treats"}).status_code == 400


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({**QUERY, "relation": "treat"}, "the nearest are 'treats'"),
        ({"head": "C7"}, "exactly two"),
        ({**QUERY, "top": 1001}, "top: .* 1000"),
        ({**QUERY, "top": 201, "why": True}, "200 answers with reasons"),
        ({**QUERY, "out": "a.csv"}, "out: "),
        ({**QUERY, "candidates": __file__}, "the graph has no entity"),
    ],
)
def test_a_mistake_is_a_4xx_with_its_message(client, options, message):
    reply = client.get("/api/predict", params=options)
    assert reply.status_code in (400, 422) and re.search(message, reply.json()["detail"])


def test_no_path_is_read_and_sizes_are_limited(client):
    for body in ({"queries": __file__}, {**QUERY, "with": __file__}, {"queries": [["C7", "treats", "?"]] * 1001}):
        assert client.post("/api/predict", json=body).status_code == 422
    for content in (b" " * (MOST_BYTES + 1), iter([b" " * MOST_BYTES] * 2)):
        assert client.post("/api/predict", content=content).status_code == 413


def test_only_this_machine_is_served_without_a_token(client, folder, cli):
    for host, status in (("127.0.0.1:1", 200), ("[::1]:1", 200), ("example.org", 400), ("localhost.example.org", 400)):
        assert client.get("/api/run", headers={"Host": host}).status_code == status
    assert client.get("/api/run", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert "--token" in cli("serve", folder, "--host", "0.0.0.0", fails=True).err
    guarded = TestClient(create_app(load(folder), "secret"))
    tokens = ({}, {"Authorization": "Bearer secre"}, {"Authorization": "Bearer secret"})
    assert [guarded.get("/api/run", headers=x).status_code for x in tokens] == [401, 401, 200]
    assert [guarded.get(x).status_code for x in ("/", "/openapi.json")] == [200, 401]


def test_slow_work_holds_up_no_query(client, monkeypatch):
    started, free = threading.Event(), threading.Event()
    monkeypatch.setattr(Predictor, "missing", lambda *_, **__: [started.set(), free.wait(60)])
    with ThreadPoolExecutor(3) as pool:
        slow = [pool.submit(client.get, "/api/missing") for _ in range(3)]
        assert started.wait(60) and len(client.get("/api/predict", params=QUERY).json()) == 10
        assert not any(job.done() for job in slow)
        free.set()
