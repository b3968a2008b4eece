"""``pykeen-mixed inspect``: the shape of a graph, before any training."""

from typing import TYPE_CHECKING, Any

import click

from pykeen_mixed.cli.options import data_options
from pykeen_mixed.cli.printing import print_json, print_table, printable

if TYPE_CHECKING:
    from pykeen_mixed.analysis.inspection import Inspection

_SHOWN = ["triples", "symmetry", "cardinality", "hierarchy", "curvature", "curvature_error", "shape"]


@click.command("inspect")
@click.argument("data")
@data_options
@click.option("--seed", default=0, show_default=True, help="Fixes the curvature's samples and the split of one file.")
@click.option("--json", "as_json", is_flag=True, help="Print every measure as JSON.")
def command(data: str, as_json: bool, **options: Any) -> None:
    """Describe the shape of a graph before training on it.

    DATA is a file of triples, a folder with train, valid and test files, or the name of a PyKEEN data set. Shows
    counts, unseen entities, leaks, degrees, and each relation's symmetry, cardinality, hierarchy and curvature.
    """
    from pykeen_mixed.analysis.inspection import inspect_graph

    result = inspect_graph(data, **options)
    for note in result.notes:
        click.echo(printable(note), err=True)
    if as_json:
        print_json(result.to_dict())
    else:
        _print_text(result)


def _print_text(result: "Inspection") -> None:
    from pykeen_mixed.analysis.degrees import bin_degrees
    from pykeen_mixed.wording import count

    entities, relations, triples = (result.counts[key] for key in ("entities", "relations", "triples"))
    click.echo(f"{count(entities, 'entity')}, {count(relations, 'relation')}, {count(triples, 'triple')}\n")
    print_table(result.splits)
    click.echo()
    print_table(bin_degrees(result.degrees))
    if law := result.power_law:
        click.echo(
            f"Power law from degree {law.x_min} up ({law.tail_share:.1%} of entities): "
            f"exponent {law.alpha:.2f}, Kolmogorov-Smirnov distance {law.ks_distance:.3f}.\n"
        )
    else:
        click.echo("The degrees are too few or too alike to fit a power law.\n")
    print_table(result.relations[_SHOWN].rename(columns={"curvature_error": "error"}), digits=3)
    click.echo(f"\n{result.summary}")
