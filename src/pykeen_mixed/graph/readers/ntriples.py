"""N-Triples and N-Quads, a block of lines at a time. Labels stay as written, blank nodes' too."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.files import first_true, read_lines
from pykeen_mixed.graph.readers.rows import ROLES, SourceRows
from pykeen_mixed.wording import count

_IRI = r"<[^<>]*>"
_NODE = rf'{_IRI}|_:[^\s<>"]*[^\s<>".]'
_LITERAL = rf'"(?:[^"\\]|\\.)*"(?:\^\^{_IRI}|@[A-Za-z0-9-]+)?'
STATEMENT = (
    rf"^\s*(?P<head>{_NODE})\s*(?P<relation>{_IRI})\s*(?P<tail>{_NODE}|{_LITERAL})"
    rf"\s*(?P<graph>{_NODE}|)\s*\.\s*(?:#.*)?$"
)
_ESCAPE = re.compile(
    r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})|\\U((?!0000[dD][89a-fA-F])00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})"
)


def read_ntriples(path: Path, encoding: str) -> SourceRows:
    """Read the statements between two nodes, and count those with a literal."""
    parts: dict[str, list[pa.Array]] = {role: [] for role in ROLES}
    kept, literals, in_graphs = [], 0, 0
    for numbers, lines in read_lines(path, encoding):
        content = np.asarray(pc.match_substring_regex(lines, r"^\s*[^\s#]"))
        numbers, terms = numbers[content], pc.extract_regex(lines.filter(content), STATEMENT)
        if (bad := first_true(terms.is_null())) is not None:
            raise InputError(
                f"{path}: line {numbers[bad]} is not an N-Triples statement; "
                "write it as <subject> <predicate> <object> . and convert Turtle to N-Triples first"
            )
        links = ~np.asarray(pc.starts_with(terms.field("tail"), '"'))
        literals += int((~links).sum())
        in_graphs += int(np.count_nonzero(pc.binary_length(terms.field("graph"))))
        kept.append(numbers[links])
        for role in ROLES:
            parts[role].append(_unescape(pc.utf8_trim(terms.field(role).filter(links), "<>")))
    table = pa.table({role: pa.chunked_array(chunks, pa.string()) for role, chunks in parts.items()})
    if literals and not len(table):
        raise InputError(f"{path} has no triples that link two entities, only statements with a literal")
    rows = SourceRows(str(path), table, np.concatenate(kept))
    if literals:
        rows.notes.append(f"Skipped {count(literals, 'statement')} with a literal.")
    if in_graphs:
        rows.notes.append(f"Ignored the graph name of {count(in_graphs, 'statement')}.")
    return rows


def _unescape(labels: pa.Array) -> pa.Array:
    escaped = pc.match_substring(labels, "\\")
    decoded = [
        _ESCAPE.sub(lambda match: chr(int(match[1] or match[2], 16)), label)
        for label in labels.filter(escaped).to_pylist()
    ]
    return pc.replace_with_mask(labels, escaped, pa.array(decoded, pa.string())) if decoded else labels
