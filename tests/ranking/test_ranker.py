import pytest
import torch

from pykeen_mixed.ranking.ranker import Ranker
from tests.models.cases import graph, random_model


@pytest.mark.parametrize("listed", [3, 300])
@pytest.mark.parametrize("name", ["MuRMP-autoKT", "MIG-TF", "RotH", "ComplEx", "HolE"])
def test_reverse_scores_are_those_of_the_inverse_triples(name, listed):
    model = random_model(name, graph(600, triples=700, inverse=True)).eval()
    generator = torch.Generator().manual_seed(0)
    queries = torch.stack([torch.arange(6) * 7, torch.arange(6)], dim=1)
    candidates = torch.randint(600, (6, listed), generator=generator)
    candidates[:, 0] = queries[:, 0]
    triples = [
        [x, kind ^ 1, own] for (own, kind), row in zip(queries.tolist(), candidates.tolist(), strict=True) for x in row
    ]
    expected = model.score_hrt(torch.tensor(triples)).view(6, listed).detach()
    torch.testing.assert_close(
        Ranker(model, keeps=True).reverse_scores(queries, candidates), expected, atol=1e-3, rtol=1e-3
    )
