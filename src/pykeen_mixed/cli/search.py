"""``pykeen-mixed search``."""

from typing import Any

import click

from pykeen_mixed.cli.options import data_options, device_option
from pykeen_mixed.cli.printing import print_json
from pykeen_mixed.cli.train import print_summary


@click.command("search", short_help="Search for better settings, and train the best.")
@click.argument("data")
@click.option("--out", metavar="DIR", default="search", show_default=True, help="A new or empty folder.")
@click.option("--resume", is_flag=True, help="Go on with the search in --out, up to --trials in all.")
@click.option("--trials", type=click.IntRange(min=1), default=20, show_default=True, help="How many settings to try.")
@click.option("--model", default="MuRMP-autoKT", show_default=True, help="One of our models, or of PyKEEN's.")
@click.option("--dim", type=click.IntRange(min=1), help="Keep this dimension instead of searching for one.")
@click.option("--epochs", type=click.IntRange(min=1), help="The most epochs of a trial.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, help="For split and sampler.")
@device_option
@data_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
def command(data: str, out: str, resume: bool, trials: int, seed: int, as_json: bool, **options: Any) -> None:
    """Try settings around the recommended ones, choose by the validation MRR, and save a run with the best.

    DATA is as for train. The trials are kept in Optuna's storage, DIR/study.db, so a stopped search can go on.
    """
    from pykeen_mixed.graph.readers.reading import as_path
    from pykeen_mixed.graph.sources import load_graph
    from pykeen_mixed.runs.folder import free_folder

    model, dim, epochs, device = (options.pop(name) for name in ("model", "dim", "epochs", "device"))
    if not (is_begun := (as_path(out) / "search.json").exists()):
        free_folder(out)
    if is_begun and not resume:
        raise click.UsageError(f"{out} holds a search; add --resume to go on with it, or choose a new folder")
    graph = load_graph(data, seed=seed, **options)
    import optuna

    from pykeen_mixed.pipelines.studies import search_in

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    arguments = {"model": model, "epochs": epochs, "model_kwargs": {"embedding_dim": dim} if dim else None}
    try:
        summary = search_in(as_path(out), graph, arguments, trials, seed, device)
    except KeyboardInterrupt as error:
        error.add_note("to go on, repeat the command with --resume")
        raise
    if as_json:
        print_json(summary)
    else:
        click.echo(f"The best settings: {summary['best_parameters']}")
        print_summary(summary)
