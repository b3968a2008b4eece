"""``pykeen-mixed presets``."""

from typing import Any

import click

from pykeen_mixed.cli.printing import print_json, print_table


@click.command("presets")
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="List as JSON. A single preset always is.")
def command(name: str | None, as_json: bool) -> None:
    """List the presets, or print one.

    A preset is printed with its source, the published figures and ours.
    """
    from pykeen_mixed.recipes.presets import KINDS, Preset, find_preset, presets
    from pykeen_mixed.reproduction.records import Experiment, mean_of

    def describe(preset: Preset) -> dict[str, Any]:
        records = Experiment.of(preset.name).records()
        metrics = {
            key: mean_of([record["vectors"] for record in records], key)
            for key in ("mrr", "hits_at_1", "hits_at_3", "hits_at_10")
        }
        ours = {**metrics, "seeds": [record["seed"] for record in records]} if records else "not run"
        about = {"name": preset.name, "kind": KINDS[preset.kind], "dataset": preset.dataset, "source": preset.source}
        return {**about, "settings": preset.settings, "published": preset.published, "ours": ours}

    if name is not None:
        print_json(describe(find_preset(name)))
        return
    entries = [describe(preset) for preset in presets().values()]
    if as_json:
        print_json(entries)
        return
    rows = [
        {
            "preset": entry["name"],
            "published MRR": entry["published"].get("mrr"),
            "our vectors' MRR": entry["ours"] if isinstance(entry["ours"], str) else f"{entry['ours']['mrr']:.3f}",
        }
        for entry in entries
    ]
    print_table(rows, digits=3)
    click.echo("\n" + "\n".join(f"{kind}: {meaning}" for kind, meaning in KINDS.items()))
