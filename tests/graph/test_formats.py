"""Files that release 0.2.0 misread or refused, and the formats that other libraries read for us."""

import gzip
import json
import logging
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather

from pykeen_mixed import InputError, load_graph, read_triples
from pykeen_mixed.graph.readers import files

FAULTS = Path(__file__).parent / "inputs/faults"
FRAME = pd.read_csv(FAULTS / "truth_column.csv")
ROLES = ["head", "relation", "tail"]
BASE = FRAME[ROLES].to_numpy().tolist()
X = "http://example.org/"


def written(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.mark.parametrize("expected", sorted(FAULTS.glob("*.expected.tsv")), ids=lambda path: path.name)
def test_a_sample_gives_its_triples(expected):
    name = expected.name.partition(".")[0]
    (path,) = set(FAULTS.glob(f"{name}.*")) - {expected}
    found = read_triples(path, relation="edge" if name == "pairs" else None)
    assert found.tolist() == [line.split("\t") for line in expected.read_text().splitlines()]


@pytest.mark.parametrize(
    ("name", "options"),
    [("excel_unicode.txt", {}), ("lines.ndjson", {}), ("gephi.csv", {"columns": "Source,Kind,Target"})],
)
def test_a_sample_gives_the_whole_graph(name, options):
    assert read_triples(FAULTS / name, **options).tolist() == BASE


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("relation_last.csv", "--columns 1,3,2"),
        ("weighted_pairs.txt", "pairs with a weight.*--relation"),
        ("pairs.txt", "--relation"),
        ("gephi.csv", "--columns Source,Kind,Target"),
        ("tuples.txt", "in brackets"),
    ],
)
def test_a_refusal_names_the_way_on(name, message):
    with pytest.raises(InputError, match=message):
        read_triples(FAULTS / name)


@pytest.mark.parametrize(("column", "values"), [("is_true", (False, True)), ("Label", (0, 1)), ("negated", "yn")])
def test_false_rows_are_skipped_and_counted(tmp_path, caplog, column, values):
    caplog.set_level(logging.INFO)
    FRAME[ROLES].assign(**{column: [values[x] for x in FRAME["is_true"]]}).to_csv(tmp_path / "a.csv", index=False)
    assert read_triples(tmp_path / "a.csv").tolist() == FRAME[FRAME["is_true"]][ROLES].to_numpy().tolist()
    assert f"Skipped {(~FRAME['is_true']).sum()} " in caplog.text


def test_ids_that_became_floats_are_the_same_entities():
    assert all(label.isdigit() for label in load_graph(FAULTS / "float_ids.csv").entities)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("a b 0.5\nb c 2\n", None),
        ("Weight,Target,Source\n1,b,a\n1,c,b\n", None),
        ("drug;disease\na;b\nb;c\n", "drug,disease"),
        ("% about\nb,x,a\nc,x,b\n", "3,1"),
    ],
)
def test_pairs_take_the_relation_that_is_named(tmp_path, content, columns):
    found = read_triples(written(tmp_path, "a.txt", content), relation="r", columns=columns)
    assert found.tolist() == [["a", "r", "b"], ["b", "r", "c"]]


def test_triples_are_not_read_as_pairs():
    with pytest.raises(InputError, match="more text than a pair"):
        read_triples(FAULTS / "relation_last.csv", relation="r")


def test_a_quoted_cell_may_hold_line_breaks_and_commas(tmp_path):
    path = written(tmp_path, "a.csv", 'head,relation,tail\r\na,at,"Mill Lane\r\n1, Weir, Kent"\r\nb,at,c\r\n')
    assert read_triples(path)[:, 2].tolist() == ["Mill Lane\n1, Weir, Kent", "c"]


def test_a_workbook_reads_as_its_table_does(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Who knows whom"], [], [None, *ROLES], *([None, *x] for x in BASE), [], [None, 7, "is", 8.0]]:
        book.active.append(row)
    book.create_sheet("notes", 0).append(["Read me", "first"])
    book.save(tmp_path / "a.xlsx")
    assert read_triples(tmp_path / "a.xlsx").tolist() == [*BASE, ["7", "is", "8"]]
    book["notes"].append(BASE[0])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="the sheets 'notes', 'Sheet'"):
        read_triples(tmp_path / "a.xlsx")


def test_json_and_feather(tmp_path):
    lines = "\ufeff" + "\r\n\r\n".join(map(json.dumps, BASE))
    feather.write_feather(FRAME.astype({"relation": "category"})[ROLES[::-1]], tmp_path / "a.feather", chunksize=50)
    FRAME[ROLES].to_json(tmp_path / "a.json", orient="records")
    for path in (written(tmp_path, "a.jsonl.gz", gzip.compress(lines.encode())), "a.feather", "a.json"):
        assert read_triples(tmp_path / path).tolist() == BASE
    with pytest.raises(InputError, match="line 2 is not JSON"):
        read_triples(written(tmp_path, "b.jsonl", '["a", "r", "b"]\n["a", '))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonld", json.dumps({"@context": {"@vocab": X}, "@id": f"{X}a", "r": {"@id": f"{X}b"}, "n": 1})),
        ("a.json", json.dumps([{"@id": f"{X}a", f"{X}r": {"@id": f"{X}b"}}])),
        ("a.nq", f"\ufeff<{X}a> <{X}r> <{X}b> <{X}g> .\r\n"),
        ("a.owl", f"@prefix : <{X}> .\n:a :r :b ."),
        ("a.txt", f"PREFIX : <{X}>\n:a :r :b .".encode("utf-16")),
        ("a.csv", f"s,p,o\n{X}a,{X}r,{X}b\n{X}a,{X}n,Long Pond\n"),
    ],
)
def test_rdf_in_any_syntax(tmp_path, name, content):
    assert read_triples(written(tmp_path, name, content)).tolist() == [[f"{X}a", f"{X}r", f"{X}b"]]


def test_unnamed_blank_nodes_get_the_same_labels_each_time(tmp_path):
    path = written(tmp_path, "a.ttl", f"@prefix : <{X}> .\n:a :r [ :r _:b ], [] .")
    assert read_triples(path).tolist() == read_triples(path).tolist()


def test_rdf_fetches_nothing_and_expands_no_outside_entity(tmp_path):
    secret = written(tmp_path, "secret.json", json.dumps({"@context": {"@vocab": X}}))
    body = (FAULTS / "rdfxml.owl").read_text().partition("\n")[2]
    nested = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))
    for name, content, message in [
        ("a.jsonld", json.dumps({"@context": secret.as_uri(), "@id": "a", "r": {"@id": "b"}}), "JSON-LD"),
        ("a.rdf", f'<!DOCTYPE r [<!ENTITY x SYSTEM "{secret.as_uri()}">]>{body}', "outside entity"),
        ("b.rdf", f'<!DOCTYPE r [<!ENTITY e0 "aa">{nested}]>{body}', "expands past the limit"),
    ]:
        with pytest.raises(InputError, match=message):
            read_triples(written(tmp_path, name, content))
    own = f'<!DOCTYPE r [<!ENTITY x "{X}">]>' + body.replace(f'about="{X}', 'about="&x;')
    assert read_triples(written(tmp_path, "c.rdf", own))[0, 0] == f"{X}weir"


def test_every_format_keeps_to_the_limit_on_expansion(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "FREE_EXPANSION", 10_000)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 10**6)
    long = pa.array(["x" * 5000] * 500).dictionary_encode()
    feather.write_feather(pa.table(dict.fromkeys(ROLES, long)), tmp_path / "a.feather")
    written(tmp_path, "a.ttl", f"@prefix : <{X}{'x' * 9000}> .\n:a :r " + ":b," * 5000 + ":b .")
    for suffix in ("jsonl", "json", "obo", "rdf", "jsonld"):
        written(tmp_path, f"a.{suffix}.gz", gzip.compress(b" \n" * 10**6))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="expands to over"):
            read_triples(path)
