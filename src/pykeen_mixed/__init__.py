"""Knowledge-graph completion in mixed geometries, as a PyKEEN plug-in.

Public names load on first use, so that ``pykeen-mixed --help`` and reading a file do not wait for torch.
"""

import importlib
from typing import Any

_HOMES = {
    "InputError": "errors",
    "MixedError": "errors",
    "NonFiniteError": "errors",
    "read_triples": "graph.readers.reading",
    "load_graph": "graph.sources",
    "Graph": "graph.graph",
    "inspect_graph": "analysis.inspection",
    "pipeline": "pipelines.pipeline",
    "hpo_pipeline": "pipelines.search",
    "rerank": "pipelines.reranking",
    "configuration": "pipelines.configuration",
    "audit": "pipelines.audit",
    "compare": "prediction.comparison",
    "save": "runs.run",
    "load": "prediction.predictor",
    "Predictor": "prediction.predictor",
    "write_report": "plots.report",
    "save_figure": "plots.files",
    "plot_degrees": "plots.degrees",
    **dict.fromkeys(("plot_relations", "plot_degree_metrics", "plot_contributions"), "plots.performance"),
    "plot_history": "plots.history",
    "plot_entities": "plots.entities",
    "plot_attention": "plots.attention",
    **dict.fromkeys(("plot_landscape", "plot_cones"), "plots.tetrahedron"),
    "Score": "scoring.base",
    "Prepared": "scoring.base",
    "ProductManifoldInteraction": "scoring.product",
    "TPTFInteraction": "scoring.tetrahedron",
    "MIGTFInteraction": "scoring.sum",
    "SumInteraction": "scoring.sum",
    **dict.fromkeys(("RotHInteraction", "RefHInteraction", "AttHInteraction"), "scoring.isometries"),
    "GraphUpdaterRepresentation": "nn.updater",
    "OrthonormalRepresentation": "nn.representations",
    **dict.fromkeys(("M2GNN", "M2GCN", "MuRP", "MuRS", "MuRMP", "MuRMPAutoK", "MuRMPAutoT", "MuRMPAutoKT"), "models"),
    **dict.fromkeys(("TPTF", "MIGTF", "MIGTFQR", "MixedSum", "RotH", "RefH", "AttH"), "models"),
    "FusedTrainingLoop": "training.loop",
    "fit_vacancy_bias": "training.vacancies",
    "FusedEvaluator": "ranking.evaluator",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
