"""JSON and OBO files."""

import io
import json
from pathlib import Path
from typing import Any

import pandas as pd

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.files import read_lines, read_text
from pykeen_mixed.graph.readers.frames import read_frame
from pykeen_mixed.graph.readers.rdf import SYNTAXES, read_rdf
from pykeen_mixed.graph.readers.rows import SourceRows


def _parsed(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text, parse_int=str)
    except (json.JSONDecodeError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(f"{path}: line {line} is not JSON ({getattr(error, 'msg', 'nested too deeply')})") from None


def _from_records(path: Path, records: list[Any], chosen: list[str] | None) -> SourceRows:
    if not records:
        raise InputError(f"{path}: the file is empty")
    if {type(record) for record in records} not in ({dict}, {list}):
        raise InputError(f"{path} must hold one object, or one list of head, relation and tail, for each triple")
    return read_frame(pd.DataFrame(records, dtype=object), chosen, str(path))


def read_json_lines(path: Path, chosen: list[str] | None, encoding: str) -> SourceRows:
    """Read an object or a list from each line."""
    lines = [x for numbers, texts in read_lines(path, encoding) for x in zip(numbers, texts.to_pylist(), strict=True)]
    lines = [(number, text) for number, text in lines if text.strip()]
    if lines and lines[0][1].strip() == "[":  # one list, whatever the file's name
        return read_json(path, chosen, encoding)
    rows = _from_records(path, [_parsed(path, text, number) for number, text in lines], chosen)
    rows.numbers, rows.unit = pd.array([number for number, _ in lines]).to_numpy(int), "line"
    return rows


def read_json(path: Path, chosen: list[str] | None, encoding: str) -> SourceRows:
    """Read one list of objects or of lists, or JSON-LD."""
    value = _parsed(path, "".join(read_text(path, encoding)), 1)
    records = value if isinstance(value, list) else [value]
    if any(isinstance(x, dict) and {"@context", "@id", "@graph"} & x.keys() for x in records[:1]):
        return read_rdf(path, SYNTAXES[".jsonld"], encoding)
    return _from_records(path, records, chosen)


def read_obo(path: Path, encoding: str) -> SourceRows:
    """Read ``is_a`` and the other relationships of the terms that are not obsolete, with their names."""
    import obonet

    text = io.StringIO("\n".join(line for _, lines in read_lines(path, encoding) for line in lines.to_pylist()))
    try:
        terms = obonet.read_obo(text)
    except (ValueError, KeyError) as error:
        raise InputError(f"{path} cannot be read as OBO: {' '.join(str(error).split())[:200]}") from None
    if not (triples := [(head, relation, tail) for head, tail, relation in terms.edges(keys=True)]):
        raise InputError(f"{path} has no term with an is_a or another relationship")
    rows = read_frame(triples, None, str(path))
    rows.names, rows.kinds = ({k: x for k, x in terms.nodes(data=name) if x} for name in ("name", "namespace"))
    return rows
