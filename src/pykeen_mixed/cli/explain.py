"""``pykeen-mixed explain``."""

import click

from pykeen_mixed.cli import asking
from pykeen_mixed.cli.options import device_option
from pykeen_mixed.cli.printing import print_json, printable


@click.command("explain", short_help="Say what speaks for a triple, and against it.")
@asking.run_argument
@click.option("--head", metavar="LABEL", required=True, help="The entity that the triple starts from.")
@click.option("--relation", metavar="LABEL", required=True, help="Its relation.")
@click.option("--tail", metavar="LABEL", required=True, help="The entity that it leads to.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of sentences.")
@asking.with_option
@device_option
def command(
    directory: str, head: str, relation: str, tail: str, added: str | None, as_json: bool, device: str | None
) -> None:
    """Give the strongest evidence in the graph for a triple, and what speaks against it.

    DIR is a run that train saved.
    """
    found = asking.open_run(directory, device, added).explain(head, relation, tail)
    if as_json:
        print_json(found)
        return
    ranks = f"Its tail ranks {found['tail_rank']:g} and its head {found['head_rank']:g} among the new answers."
    click.echo(printable(" → ".join(found.get(f"{role}_name") or found[role] for role in ("head", "relation", "tail"))))
    click.echo("The graph has this triple." if found["split"] else ranks)
    for reason in found["reasons"]:
        click.echo(f"- {printable(reason['text'])}")
