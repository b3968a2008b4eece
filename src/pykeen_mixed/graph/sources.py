"""What DATA may be: a file, a folder of splits, the name of a PyKEEN data set, a data frame or an array."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.readers.columns import Columns
from pykeen_mixed.graph.readers.files import plain_name
from pykeen_mixed.graph.readers.nodes import read_nodes
from pykeen_mixed.graph.readers.reading import SUFFIXES, as_path, no_such_path, read_facts
from pykeen_mixed.graph.splitting import SPLITS, build_graph
from pykeen_mixed.wording import count, listing

_DESCRIBED = ("names", "kinds")
_SPLIT_NAME = re.compile(
    r"(?P<prefix>.*[-_. ])?(?:(?P<train>train(?:ing)?)|(?P<valid>val(?:id(?:ation)?)?|dev)|(?P<test>test(?:ing)?))"
    r"(?:(?P<ids>2id)|[-_. ]?(?:triples|triplets|set|data|edges)|-0+-of-0*1)?"
)


def load_graph(
    source: Any,
    *,
    columns: Columns = None,
    encoding: str = "utf-8",
    seed: int = 0,
    hold_out: str | Sequence[str] | None = None,
    relation: str | None = None,
    split: bool = True,
    nodes: Any = None,
    symmetric: str | Sequence[str] | None = None,
    previous: Graph | None = None,
    first_rule: bool = False,
) -> Graph:
    """Read a graph, with ids built from all its splits, and split off what it lacks.

    :param source: A file, a folder with train, valid and test files, a PyKEEN data set or its name, a data frame, or
        an array of shape ``(m, 3)``. A path that exists comes before a name. A graph is returned as it is.
    :param columns: Head, relation and tail, as names or as positions counted from 1.
    :param encoding: The encoding of text files.
    :param seed: Decides which triples are held out.
    :param hold_out: The only relations to hold out.
    :param relation: The one relation of a list of pairs.
    :param split: Whether anything is held out. If not, all triples are for training.
    :param nodes: A file or data frame with the id, name and kind of entities.
    :param symmetric: Relations that have no direction.
    :param first_rule: Split as releases up to 0.2.0 did, so that their checkpoints resume.
    :param previous: An earlier graph, whose triples keep the split that they had. Its names, kinds and symmetric
        relations carry over.
    """
    if isinstance(source, Graph):
        return source if nodes is None else _with_nodes(source, nodes, encoding)
    notes: list[str] = []
    path = as_path(source) if isinstance(source, str | os.PathLike) else None
    is_name = path is not None and not os.path.exists(path)  # noqa: PTH110 (Path.exists raises on an over-long name)
    if path is not None and is_name and (path.suffix or len(path.parts) > 1):
        raise InputError(no_such_path(path))
    if is_name or hasattr(type(source), "factory_dict"):
        from pykeen_mixed.graph.datasets import read_dataset

        if columns is not None or relation is not None:
            option = "--relation" if columns is None else "--columns"
            raise InputError(f"{option} applies to files and data frames, not to a PyKEEN data set; leave it out")
        given = read_dataset(str(source) if is_name else source)
    elif path is not None and path.is_dir():
        files = _split_files(path, notes)
        given = {name: read_facts(x, columns, encoding, relation, whole=name == "train") for name, x in files.items()}
    else:
        given = {"train": read_facts(source, columns, encoding, relation)}
    if hold_out and not split:
        raise InputError("--hold-out and --no-split contradict each other; leave one out")
    held_out, undirected = ([x] if isinstance(x, str) else list(x or ()) for x in (hold_out, symmetric))
    names, kinds = ({k: x for rows in given.values() for k, x in getattr(rows, own).items()} for own in _DESCRIBED)
    if previous is not None:
        present = {x for rows in given.values() for x in rows.table["relation"].unique().to_pylist()}
        undirected += [name for name in previous.symmetric if name in present and name not in undirected]
    graph = build_graph(given, seed, held_out if split else None, previous, notes, first_rule, undirected)
    if previous is not None:
        earlier = (getattr(previous, own) for own in _DESCRIBED)
        graph = graph.described(*({} if x is None else dict(zip(previous.entities, x, strict=True)) for x in earlier))
    graph = graph.described(names, kinds)
    return graph if nodes is None else _with_nodes(graph, nodes, encoding)


def _with_nodes(graph: Graph, nodes: Any, encoding: str) -> Graph:
    names, kinds = read_nodes(nodes, encoding)
    if not (found := sum(label in names or label in kinds for label in graph.entities)):
        raise InputError(
            f"no id in the table of nodes, such as {listing([*names, *kinds][:1])}, is an entity of the graph, "
            f"such as {listing(graph.entities[:1])}; give a table with the same ids"
        )
    note = f"The table of nodes describes {found:,} of {count(len(graph.entities), 'entity')}."
    return replace(graph.described(names, kinds), notes=(*graph.notes, note))


def _split_files(folder: Path, notes: list[str]) -> dict[str, Path]:
    """Find the file of each split. Plain names come before ``train2id`` and before names with a prefix."""
    files = [
        file
        for file in sorted(folder.iterdir())
        if file.is_file() and plain_name(file).suffix in SUFFIXES and not file.name.startswith((".", "~$"))
    ]
    families: dict[tuple[str, str], dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        if match := _SPLIT_NAME.fullmatch(plain_name(file).stem):
            split = next(split for split in SPLITS if match[split])
            families[match["prefix"] or "", match["ids"] or ""][split].append(file)
    complete = sorted(key for key, family in families.items() if "train" in family)
    if not complete:
        found = f"it has {listing(file.name for file in files)}, so " if files else ""
        raise InputError(f"{folder} has no training file, such as train.tsv; {found}add one, or give a single file")
    family = families[complete[0]]
    rivals = [families[key]["train"][0] for key in complete if complete[0][0]]
    for candidates in (rivals, *family.values()):
        if len(candidates) > 1:
            raise InputError(
                f"{folder} has {listing(file.name for file in candidates)} for one split; keep one of them"
            )
    chosen = {split: family[split][0] for split in SPLITS if split in family}
    if ignored := [file.name for file in files if file not in chosen.values()]:
        notes.append(f"Ignored {listing(ignored)} in {folder}.")
    return chosen
