"""Seeded properties of the reader: what was written comes back, and no bytes cause a foreign error."""

import csv
import random
from pathlib import Path

import pandas as pd
import pytest

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.reading import read_rows, read_triples

PIECES = [*"abAB07 ,;|\"'\\#=<>.%é港😀", "NA", "null", "_inverse", "head", "1e3"]
SAMPLES = sorted(path for path in (Path(__file__).parent / "inputs").glob("*.*") if path.name[0] != ".")


def random_rows(rng):
    labels = ["".join(rng.choices(PIECES, k=rng.randint(1, 5))).strip() or "x" for _ in range(12)]
    labels = [label for label in labels if not label.startswith("#")]  # "# " would start a comment.
    return [[rng.choice(labels), rng.choice(labels[:3]), rng.choice(labels)] for _ in range(rng.randint(1, 40))]


@pytest.mark.parametrize("separator", [",", ";", "|", "\t", " "])
def test_written_rows_read_back(separator, tmp_path):
    for seed in range(100):
        rng = random.Random(seed)
        rows = random_rows(rng)
        pd.DataFrame(rows, columns=["head", "relation", "tail"]).sample(frac=1, axis=1, random_state=seed).to_csv(
            tmp_path / "a.txt",
            sep=separator,
            index=separator != " " and rng.random() < 0.5,
            quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
            lineterminator=rng.choice(["\n", "\r\n"]),
            encoding=rng.choice(["utf-8", "utf-8-sig"]),
        )
        assert read_rows(tmp_path / "a.txt").tolist() == rows, seed


def test_written_triples_read_back_from_parquet_and_ntriples(tmp_path):
    for seed in range(40):
        rows = random_rows(random.Random(seed))
        expected = [list(row) for row in dict.fromkeys(map(tuple, rows))]
        pd.DataFrame(rows, columns=["s", "p", "o"]).to_parquet(tmp_path / "a.parquet")
        terms = [["<" + "".join(f"\\U{ord(c):08X}" for c in label) + ">" for label in row] for row in rows]
        (tmp_path / "a.nt").write_text("".join(" ".join(row) + " .\n" for row in terms))
        assert read_triples(tmp_path / "a.parquet").tolist() == expected
        assert read_triples(tmp_path / "a.nt").tolist() == expected


def arbitrary_bytes(rng):
    tokens = [*PIECES, *'\t\t\n\n\r,,"? ', "relation", "tail", "<a>", "_:b", "\\u", "\ufeff", "²", "---", ":TYPE"]
    if rng.random() < 0.1:
        return rng.choice(["a.tsv", "a.gz", "a.xz", "a.parquet", "a.nt"]), rng.randbytes(rng.randint(0, 200))
    if rng.random() < 0.5:
        return "a.txt", "".join(rng.choices(rng.sample(tokens, 8), k=rng.randint(0, 40))).encode()
    sample = rng.choice(SAMPLES)
    data = bytearray(sample.read_bytes())
    for _ in range(rng.randint(1, 4)):
        at = rng.randint(0, rng.choice([30, len(data)]))
        data[at : at + rng.choice([0, 1, 5, 1000])] = rng.choice(tokens).encode()
    return sample.name, data


def test_arbitrary_bytes_give_triples_or_our_error(tmp_path):
    outcomes = set()
    for seed in range(1500):
        rng = random.Random(seed)
        name, data = arbitrary_bytes(rng)
        (tmp_path / name).write_bytes(data)
        try:
            triples = read_triples(tmp_path / name, columns=rng.choice([None, None, "1,3,2", "head,relation,tail"]))
        except InputError as error:
            assert name in str(error) and "\n" not in str(error), seed
            outcomes.add("refused")
        else:
            assert triples.shape[1:] == (3,) and all(type(label) is str and label for label in triples.flat), seed
            outcomes.add("read")
    assert outcomes == {"read", "refused"}
