"""RDF in any common syntax, through Oxigraph's parser, which fetches nothing."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from xml.parsers import expat

import numpy as np
import pyarrow as pa
from pyoxigraph import BlankNode, DefaultGraph, Literal, NamedNode, RdfFormat, parse

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.files import MAX_LINE, check_expansion, read_lines, read_text
from pykeen_mixed.graph.readers.rows import ROLES, SourceRows
from pykeen_mixed.wording import count

SYNTAXES = {
    **dict.fromkeys((".nt", ".nq", ".ntriples"), RdfFormat.N_QUADS),
    **dict.fromkeys((".ttl", ".trig", ".n3"), RdfFormat.TRIG),
    **dict.fromkeys((".rdf", ".owl", ".xml"), RdfFormat.RDF_XML),
    ".jsonld": RdfFormat.JSON_LD,
}
"""Of the two syntaxes of a family, the one with graph names reads both."""
_NAMES = ("http://www.w3.org/2000/01/rdf-schema#label", "http://www.w3.org/2004/02/skos/core#prefLabel")
_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_UNNAMED = re.compile("[0-9a-f]{24,32}")
"""The random id that the parser gives a blank node without one."""
_BASE = "file:///"
_LONGEST_ENTITY = 10_000


class _Stream(io.RawIOBase):
    def __init__(self, texts: Iterator[str]) -> None:
        self.texts, self.rest = texts, memoryview(b"")

    def read(self, size: int = -1) -> bytes:
        while not self.rest and (text := next(self.texts, None)) is not None:
            self.rest = memoryview(text.encode())
        part, self.rest = self.rest[:size], self.rest[size:]
        return bytes(part)


def _check_entities(path: Path, encoding: str) -> None:
    """Refuse XML whose entities lie outside the file or expand far, before the RDF parser expands them."""
    parser, sizes = expat.ParserCreate("utf-8"), {"": 0}

    def declared(name: str, _is_parameter: bool, value: str | None, *_: object) -> None:
        if value is None:
            raise InputError(
                f"{path} declares the outside entity {name!r}, which is never read; write its text instead"
            )
        sizes[name] = len(value) + sum(sizes.get(inner, 0) for inner in re.findall("&([^;]*);", value))
        if sizes[name] > _LONGEST_ENTITY:
            raise InputError(f"{path}: the entity {name!r} expands past the limit of {_LONGEST_ENTITY:,} characters")

    parser.EntityDeclHandler = declared
    for text in read_text(path, encoding):
        parser.Parse(text.encode())


def _statements(path: Path, syntax: RdfFormat, encoding: str) -> Iterator:
    texts = read_text(path, encoding)
    if syntax in (RdfFormat.N_QUADS, RdfFormat.TRIG):
        texts = ("\n".join(lines.to_pylist()) + "\n" for _, lines in read_lines(path, encoding) if len(lines))
    try:
        if syntax == RdfFormat.RDF_XML:
            _check_entities(path, encoding)
        yield from parse(_Stream(texts), syntax, base_iri=_BASE, lenient=True)  # type: ignore[arg-type]
    except (SyntaxError, expat.ExpatError, MemoryError) as error:
        cause = getattr(error, "msg", None) or error
        raise InputError(f"{path} cannot be read as {syntax.name}: {str(cause)[:300]}") from None


def read_rdf(path: Path, syntax: RdfFormat, encoding: str) -> SourceRows:
    """Read the statements between two nodes, keep labels and types as names and kinds, and count what is left out."""
    stored, expanded, literals, in_graphs = path.stat().st_size, 0, 0, 0
    unnamed: dict[str, str] = {}
    names: dict[str, str] = {}
    kinds: dict[str, str] = {}
    block: list[str] = []
    blocks = []

    def label(node: NamedNode | BlankNode) -> str:
        if type(node) is NamedNode:
            return node.value if syntax == RdfFormat.N_QUADS else node.value.removeprefix(_BASE)
        if syntax != RdfFormat.N_QUADS and _UNNAMED.fullmatch(node.value):
            return unnamed.setdefault(node.value, f"_:unnamed-{len(unnamed) + 1}")
        return f"_:{node.value}"

    for head, predicate, tail, graph in _statements(path, syntax, encoding):
        in_graphs += type(graph) is not DefaultGraph
        if type(tail) not in (NamedNode, BlankNode):
            literals += 1
            is_name = type(tail) is Literal and predicate.value in _NAMES
            if is_name and (label(head) not in names or (tail.language or "en").startswith("en")):
                names[label(head)] = tail.value
            continue
        block += (triple := (label(head), label(predicate), label(tail)))
        if triple[1] == _TYPE and not triple[2].endswith("owl#NamedIndividual"):
            kinds.setdefault(triple[0], re.split("[/#]", triple[2].rstrip("/#"))[-1])
        if (size := sum(map(len, triple))) > MAX_LINE:
            raise InputError(f"{path} has a statement longer than the limit of {MAX_LINE:,} characters")
        check_expansion(path, stored, expanded := expanded + size)
        if len(block) >= 3 << 16:
            blocks.append(pa.array(block))
            block = []
    blocks.append(pa.array(block, pa.string()))
    table = pa.table({role: pa.chunked_array([x[i::3] for x in blocks]) for i, role in enumerate(ROLES)})
    if literals and not len(table):
        raise InputError(f"{path} has no triples that link two entities, only statements with a literal")
    rows = SourceRows(str(path), table, np.arange(1, len(table) + 1), "statement", names=names, kinds=kinds)
    if literals:
        rows.notes.append(f"Skipped {count(literals, 'statement')} with a literal.")
    if in_graphs:
        rows.notes.append(f"Ignored the graph name of {count(in_graphs, 'statement')}.")
    return rows
