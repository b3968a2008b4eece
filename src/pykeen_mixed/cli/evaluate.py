"""``pykeen-mixed evaluate``."""

from typing import Any

import click

from pykeen_mixed.cli import asking
from pykeen_mixed.cli.options import device_option, reading_options
from pykeen_mixed.cli.printing import print_json, print_metrics, print_table

_TITLES = {
    "mrr_margin": "±",
    "baseline_mrr": "by frequency",
    "mrr": "MRR",
    **{f"hits_at_{k}": f"Hits@{k}" for k in (1, 3, 10)},
    "mean_rank": "mean rank",
    "vectors_mrr": "vectors' MRR",
}
_COUNTS = {
    "triples": "Triples",
    "unseen": "  with an entity or relation unseen in training",
    "unknown": "  with a label that the run lacks, counted as misses",
    "in_validation": "  from the validation split, which chose the epoch",
    "trained_left_out": "Triples left out, as the model trained on them",
    "queries_left_out": "Queries left out, as their answer is no candidate",
}


@click.command("evaluate", short_help="Rank held-out triples with a saved run.")
@asking.run_argument
@click.argument("data", required=False)
@click.option("--split", type=click.Choice(["test", "valid"]), default="test", show_default=True, help="What to rank.")
@asking.candidates_option
@reading_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
@device_option
def command(directory: str, data: str | None, device: str | None, as_json: bool, **options: Any) -> None:
    """Rank held-out triples: overall, for each side and for each relation.

    DIR is a run that train saved. DATA is a file of triples, or a folder or data set of which one split is ranked;
    by default that split of the run itself.

    Ranks are filtered: other true answers, from any split or from DATA, do not count as rivals. Tied answers share
    their mean rank. Rank 1 is best, and a higher MRR is better.
    """
    if data is not None:
        from pykeen_mixed.graph.readers.reading import as_path, no_such_path

        if not (path := as_path(data)).exists() and (path.suffix or len(path.parts) > 1):
            raise click.UsageError(no_such_path(path))
    result = (run := asking.open_run(directory, device)).evaluate(data, **options)
    tables = {"sides": result.sides.to_dict("records"), "relations": result.relations.to_dict("records")}
    if as_json:
        print_json({**result.overall, **tables})
        return
    print_metrics(result.overall, run.reranking)
    click.echo()
    for rows in tables.values():
        print_table([{_TITLES.get(name, name): value for name, value in row.items()} for row in rows])
        click.echo()
    for name, title in _COUNTS.items():
        if result.overall[name] or name == "unseen":
            click.echo(f"{title}: {result.overall[name]:,}")
