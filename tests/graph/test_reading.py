import bz2
import csv
import gzip
import logging
import lzma
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers import files
from pykeen_mixed.graph.readers.reading import read_labels, read_rows, read_triples

INPUTS = Path(__file__).parent / "inputs"


def plain(name):
    return [line.split("\t") for line in (INPUTS / name).read_text("utf-8").splitlines()]


BASE = plain("clean.tsv")
TSV = (INPUTS / "clean.tsv").read_text("utf-8")
FRAME = pd.DataFrame(BASE, columns=["head", "relation", "tail"])


@pytest.fixture
def write(tmp_path):
    def write(content, name="graph.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.INFO)
    return caplog


def table(header, row, sep=","):
    """Lay the base graph out under a header; ``row`` has {h}, {r}, {t} and a counter {i} for each cell."""
    cells = [[cell.format(h=h, r=r, t=t, i=i) for cell in row.split()] for i, (h, r, t) in enumerate(BASE)]
    return pd.DataFrame(cells, columns=header.split(",")).to_csv(index=False, sep=sep)


def r_table(sep):
    """What R's write.table writes: no heading for the row names, and a backslash before a quote."""
    rows = [["head", "relation", "tail"], *([str(i + 1), *row] for i, row in enumerate(BASE))]
    return "".join(sep.join('"' + cell.replace('"', '\\"') + '"' for cell in row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "name",
    [
        *["clean.tsv", "clean.tsv.gz", "duplicates.tsv", "trailing_spaces.tsv", "header.csv", "header_spo.csv"],
        *["excel_semicolon.csv", "pandas_index.csv", "title_rows.csv", "named_columns.csv"],
    ],
)
def test_sample_gives_the_base_graph(name):
    assert sorted(read_triples(INPUTS / name).tolist()) == sorted(BASE)


@pytest.mark.parametrize("name", ["space_ids.txt", "train2id.txt", "graph.nt"])
def test_sample_gives_its_own_graph(name):
    assert read_triples(INPUTS / name).tolist() == plain(f"expected/{Path(name).stem}.tsv")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("bad_short_row.tsv", "line 10 has 2 fields where 3 are needed"),
        ("bad_empty_cell.tsv", "line 14, the relation is empty"),
        ("bad_empty_file.tsv", "the file is empty"),
        ("bad_two_columns.tsv", "line 1 has 2 columns where 3 are needed"),
        ("bad_five_columns.tsv", "line 1 has 5 columns and no header says which 3 to use.*--columns"),
    ],
)
def test_bad_sample_is_refused(name, message):
    with pytest.raises(InputError, match=f"{name}: {message}"):
        read_triples(INPUTS / name)


FORMS = {
    "UTF-16 with its mark": TSV.encode("utf-16"),
    "old mac line ends": TSV.replace("\n", "\r"),
    "no final line end": TSV.rstrip("\n"),
    "trailing tabs": TSV.replace("\n", "\t\n"),
    "decomposed accents": unicodedata.normalize("NFD", TSV[:200]) + TSV[200:],
    "comments": '# a, b, "c\n#made today\n' + TSV.replace("\n", "\n\n# x\ty\tz\n", 1) + "#end\n",
    "long preamble": "# licence\n" * 500 + TSV,
    "title without header": "Harbour network, draft 3\n" + TSV,
    "commented header": "# about\n" + "# " + table("source,target,relation", "{h} {t} {r}", "\t"),
    "commented header with spaces": "# tail relation head\n" + "".join(f"{t}\t{r}\t{h}\n" for h, r, t in BASE),
    "title with column names": "Head relation tail list\n" + TSV,
    "hash header": "#" + table("tail,relation,head", "{t} {r} {h}", "\t"),
    "excel sep line": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "table in column B": FRAME.set_axis([""] * 24).to_csv(header=False),
    "joined files": FRAME[:9].to_csv(index=False) + "\ufeff" + FRAME[9:].to_csv(index=False),
    "rows end with a comma": "head,relation,tail,w\n" + FRAME.assign(w=1, x="").to_csv(index=False, header=False),
    "space after commas": "head, relation, tail\n" + r_table(", ").split("\n", 1)[1],
    "pandas tabs": FRAME.to_csv(index=False, header=False, sep="\t"),
    "pandas spaces": FRAME.to_csv(index=False, header=False, sep=" "),
    "pandas bars": FRAME.to_csv(index=False, header=False, sep="|"),
    "pandas all quoted": FRAME.to_csv(sep="\t", quoting=csv.QUOTE_ALL),
    "pandas unnamed columns": pd.DataFrame(BASE).to_csv(),
    "pandas unnamed columns without index": pd.DataFrame(BASE).to_csv(index=False),
    "pandas index twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "multi-line note": FRAME.assign(note="one,\ntwo, three, four\n\n# five").to_csv(index=False),
    "multi-line note in tabs": FRAME.assign(note="one\ntwo").to_csv(index=False, sep="\t"),
    "R spaces": r_table(" "),
    "R tabs": r_table("\t"),
    "R commas": r_table(","),
    "R automatic names": table("V1,V2,V3", "{h} {r} {t}"),
    "one known name": table("part,whole,relation", "{h} {t} {r}"),
    "unknown middle": table("source,verb,target", "{h} {r} {t}"),
    "neo4j": table(":START_ID,role:string,:END_ID,:TYPE", "{h} x {t} {r}"),
    "neo4j one space": table(":START_ID(Site),:END_ID(Site),:TYPE", "{h} {t} {r}"),
    "apoc": table("_start,_end,_type", "{h} {t} {r}"),
    "neptune": table("~id,~from,~to,~label", "{i} {h} {t} {r}"),
    "hetionet": table("source,metaedge,target", "{h} {r} {t}", "\t"),
    "kgtk": table("id,node1,label,node2", "{i} {h} {r} {t}", "\t"),
    "kgx": table("id,subject,predicate,object,relation,category", "{i} {h} {r} {t} RO:1 biolink:Association", "\t"),
    "pykeen": table("head_id,relation_id,tail_id", "{h} {r} {t}", "\t"),
    "primekg": table(
        "relation,display_relation,x_index,x_id,x_type,x_name,x_source,y_index,y_id,y_type,y_name,y_source",
        "{r} link {h} 1 gene a NCBI {t} 1 drug b DrugBank",
    ),
}


@pytest.mark.parametrize("block", [files.BLOCK_BYTES, 61])
@pytest.mark.parametrize("form", FORMS)
def test_form_gives_the_base_graph(form, block, write, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", block)
    assert read_triples(write(FORMS[form])).tolist() == BASE


REFUSED = [
    (table("drug,effect,protein", "{h} {r} {t}"), "line 1 .* may be a header or a triple.*--columns"),
    ("".join(f"{h}\t{t}\t{r}\n" for h, r, t in BASE), "relations in the last column.*--columns 1,3,2"),
    ("".join(f"{r}\t{h}\t{t}\n" for h, r, t in BASE), "relations in the first column.*--columns 2,1,3"),
    ("0,1,2\n3,0,4\n", "header that pandas writes"),
    ("a,b;c,d;e\nf,g;h,i;j\n", "commas or at semicolons"),
    ("New York,United States\nSan Jose,Costa Rica\n", "2 columns"),
    ("source,target,weight\na,b,1\n", "unclear.*--columns"),
    ("Source,Target,Type,Label\na,b,Directed,likes\n", "unclear.*--columns"),
    ("head,relation,tail,tail\na,r,b,c\n", "unclear"),
    ("Report,2024,draft\nhead,relation,tail\na,r,b\n", "line 2 looks like a header"),
    ("head,relation,tail\na,r,Harbour, North\n", "line 2 has 4 fields"),
    ("source,target,type,weight\na,b,r,1\na,Harbour, North,r,\n", "line 3 has 5 fields"),
    ("a\tr\nb\tr\tc\nc\tr\td\n", "line 1 has 2 columns"),
    ('head,relation,tail\na,r,"b\nc,r,d\n', "line 2 has a quote"),
    ('head,relation,tail\na,r,"b\nc,r,12"\n', "line 2 opens a quote"),
    ('head,relation,tail,note\na,r,b,"x\ny"\n\nc,,d,z\n', "line 5, the relation is empty"),
    ("head,relation,tail\n", "no triples"),
    ("# nothing\n", "no triples"),
    ("3\n0 1 0\n1 2 0\n", "count of 3 triples"),
    ("<a> <r> <b> .\n\n<a> <r> <c> ;\n", "N-Quads.* line 3"),
    ('<a> <r> "b" .\n', "only statements with a literal"),
    (TSV[:66].encode("cp1252", "replace") + "Écluse\tr\tb\n".encode("cp1252"), "line 4 is not utf-8.*--encoding"),
    (b"a\tr\tb\0", "NUL"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refusal_names_the_cause(content, message, write):
    with pytest.raises(InputError, match=message):
        read_triples(write(content))


@pytest.mark.parametrize(
    "rows",
    [
        [["a", "r", "b"]],
        [["a", "relation", "b"], ["b", "relation", "c"]],
        [["node1", "knows", "node2"], ["node2", "likes", "node3"]],
        [["source", "type", "target"], ["source", "type", "thing"], ["target", "near", "source"]],
        [['"Weird Al" Yankovic', "sang", '12"'], ['"open', "r", "b"], ["c", "r", 'shut"']],
        [['"Heroes"', "by", "Bowie"], ["Heroes", "on", "NBC"]],
        [["#tag", "r", "b"], ["#", "r", "C#"]],
        [["0", "1", "2"], ["2", "1", "3"]],
        [["a,b,c", "r;s;t", "x y z"]],
        [["Gene::2157", "bioarx::HumGenHumGen:Gene:Gene", "Gene::5264"]],
    ],
)
def test_tab_separated_labels_stay_as_written(rows, write):
    assert read_triples(write("".join("\t".join(row) + "\n" for row in rows))).tolist() == rows


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ((INPUTS / "bad_five_columns.tsv").read_bytes(), "1,3,4"),
        (table("drug,protein,effect", "{h} {t} {r}"), "Drug, effect, protein"),
        (table("w,source,target,type", "1 {h} {t} {r}"), (2, 4, 3)),
        ("Report,2024,draft\n" + FRAME.to_csv(index=False), "head,relation,tail"),
        (pd.DataFrame(BASE).to_csv(index=False), "0,1,2"),
    ],
    ids=range(5),
)
def test_columns_settle_what_is_unclear(content, columns, write):
    assert read_triples(write(content), columns=columns).tolist() == BASE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "1,2"}, "3 different"),
        ({"columns": "1,2,9"}, "column 9"),
        ({"columns": "source,kind,target"}, "no columns named 'kind' among 'source'"),
        ({"encoding": "zlib"}, "not a text encoding"),
    ],
)
def test_wrong_option(options, message):
    with pytest.raises(InputError, match=message):
        read_triples(INPUTS / "named_columns.csv", **options)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (TSV + TSV, "merging 24 repeated rows"),
        ("# about\n#more\nhead,relation,tail\na,r,b\n# end\n", "Skipped 3 title or comment lines"),
        (FORMS["kgx"], "Ignored the columns 'id', 'relation', 'category'"),
        (FORMS["joined files"], "1 repeated header (line 11)"),
        (FORMS["title without header"], "(line 1)"),
        ((INPUTS / "graph.nt").read_bytes(), "4 statements with a literal"),
        ("<a> <r> <b> <g> .\n", "graph name"),
    ],
    ids=range(7),
)
def test_nothing_is_left_out_silently(content, note, write, notes):
    read_triples(write(content))
    assert note in notes.text


def test_negated_edges_are_not_facts(write, notes):
    path = write("subject\tpredicate\tobject\tnegated\na\tr\tb\t\na\tr\tc\tTrue\na\tr\td\tFalse\n")
    assert read_triples(path)[:, 2].tolist() == ["b", "d"]
    assert "1 negated statement (line 3)" in notes.text
    assert len(read_rows(path)) == 3


def test_neo4j_id_spaces_stay_apart(write):
    path = write(":START_ID(Actor),:END_ID(Movie),:TYPE\n1,1,ACTED_IN\n")
    assert read_triples(path).tolist() == [["Actor:1", "ACTED_IN", "Movie:1"]]


def test_encoding(write):
    assert read_triples(write(TSV.encode("utf-16")), encoding="utf-16").tolist() == BASE


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zst", pa.Codec("zstd").compress)],
)
def test_compression(suffix, compress, write):
    data = bytes(compress(TSV.encode()))
    assert read_triples(write(data, f"a.tsv.{suffix}")).tolist() == BASE
    with pytest.raises(InputError, match="cannot be read"):
        read_triples(write(data[:-20], f"cut.tsv.{suffix}"))


def test_tables_in_memory_and_parquet(tmp_path):
    frame = FRAME.astype({"relation": "category"}).assign(weight=0.5).iloc[:, ::-1]
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=7)
    for source in (frame, pa.table(frame), tmp_path / "a.parquet", BASE, np.array(BASE), pd.DataFrame(BASE)):
        assert read_triples(source).tolist() == BASE


def test_numbers_in_a_table_become_text(tmp_path):
    frame = pd.DataFrame({"head": [7, "007"], "relation": [0, 1], "tail": [12345678901.0, 7.0]})
    assert read_triples(frame).tolist() == [["7", "0", "12345678901"], ["007", "1", "7"]]
    frame.assign(head=[1, 2]).to_parquet(tmp_path / "a.parquet")
    assert read_triples(tmp_path / "a.parquet").tolist() == [["1", "0", "12345678901"], ["2", "1", "7"]]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (FRAME.replace("quay", None), "row 1, the tail is empty"),
        (FRAME[:0], "no triples"),
        (FRAME.iloc[:, :2], "unclear"),
        ([["a", "b"]], r"shape \(1, 2\)"),
        (None, "NoneType"),
        ("", "name of the data is empty"),
        (INPUTS, "is a folder"),
        (INPUTS / "claen.tsv", "does not exist; the nearest names .* 'clean.tsv'"),
    ],
)
def test_wrong_source(source, message):
    with pytest.raises(InputError, match=message):
        read_triples(source)


@pytest.mark.parametrize(
    ("name", "message"), [("a.xlsx", "no Excel workbook"), ("a.parquet", "Parquet"), ("a.gz", "cannot")]
)
def test_wrong_format(name, message, write):
    with pytest.raises(InputError, match=message):
        read_triples(write(TSV, name))


def test_rows_keep_order_repeats_and_gaps(write):
    assert read_rows(write(TSV + TSV)).tolist() == BASE + BASE
    queries = write("a,r,\n?,r,b\n,r,b\na,?,b\n")
    assert read_rows(queries, allow_missing=True).tolist() == [
        ["a", "r", ""],
        ["", "r", "b"],
        ["", "r", "b"],
        ["a", "", "b"],
    ]
    with pytest.raises(InputError, match="line 1, the tail is empty"):
        read_rows(queries)


def test_labels(write):
    assert read_labels(write('\ufeff007\r\n\r\nNA \r\n"Harbour, North"\r\n007')) == ["007", "NA", "Harbour, North"]
    assert read_labels(write('Harbour, North\n12" pipe\n#tag\n')) == ["Harbour, North", '12" pipe', "#tag"]
    with pytest.raises(InputError, match="empty"):
        read_labels(write("\n"))
