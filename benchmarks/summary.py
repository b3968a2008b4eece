"""Write the package's summary of the runs in ``benchmarks/records``, and the manual's tables from it."""

import json
from pathlib import Path

from pykeen_mixed.reproduction.records import Experiment

ROOT = Path(__file__).parents[1]
SUMMARY = ROOT / "src/pykeen_mixed/reproduction/measured.json"
_UNUSED = ("dataset", "preset", "overrides", "model", "mean_rank", "extensions", "stages", "versions")


def summary() -> str:
    """What the tables need of each record, a line for each experiment."""
    runs: dict[str, list] = {}
    for path in sorted((ROOT / "benchmarks/records").glob("*.json")):
        record = json.loads(path.read_text("utf-8"), parse_float=lambda text: round(float(text), 6))
        exact = json.loads(path.read_text("utf-8"))
        experiment = Experiment(exact["dataset"], exact["preset"], exact["overrides"])
        if experiment.path(path.parent, record["seed"]) != path:
            raise ValueError(f"{path.name} has other settings than today's; run it again, or delete it")
        runs.setdefault(experiment.key, []).append({k: x for k, x in record.items() if k not in _UNUSED})
    return "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(x)}" for key, x in runs.items()) + "\n}\n"


if __name__ == "__main__":
    from pykeen_mixed.reproduction.reproduce import render_table
    from pykeen_mixed.reproduction.tables import TABLES

    SUMMARY.write_text(summary(), "utf-8")
    for name in TABLES:
        render_table(name, None, ROOT / "docs/tables")
    for picture in (ROOT / "docs/tables").glob("*.png"):
        picture.unlink()
