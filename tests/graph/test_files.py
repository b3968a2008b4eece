"""The limits on line length and expansion."""

import gzip
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.files import MAX_LINE
from pykeen_mixed.graph.readers.reading import read_triples

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from pykeen_mixed import InputError, load_graph
for path in sys.argv[1:]:
    try:
        print(len(load_graph(path).train))
    except InputError as error:
        print(error)
print(sorted({"torch", "pykeen"} & set(sys.modules)))
"""


def test_line_at_and_past_the_limit(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(f'a,r,b\na,r,"{"x" * (MAX_LINE - 6)}"\n')
    assert len(read_triples(path)[1, 2]) == MAX_LINE - 6
    path.write_text(f"a,r,b\na,r,{'x' * (MAX_LINE - 3)}\n")
    with pytest.raises(InputError, match="line 2 is longer than the limit"):
        read_triples(path)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")
def test_gigabytes_are_refused_under_a_memory_cap_and_without_torch(tmp_path):
    for name, unit in (("line", b"aaaaaaaa"), ("rows", b"aa\tr\tbb\n"), ("blank", b"\n" * 8)):
        (tmp_path / f"{name}.tsv.gz").write_bytes(gzip.compress(unit * 2**20) * 512)  # 4 GiB
    column = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000])  # 10 GB
    pq.write_table(pa.table(dict.fromkeys("spo", column)), tmp_path / "wide.parquet", store_schema=False)
    (tmp_path / "sound.tsv").write_text("a\tr\tb\n")
    names = ["line.tsv.gz", "rows.tsv.gz", "blank.tsv.gz", "wide.parquet", "sound.tsv"]
    result = subprocess.run(
        [sys.executable, "-c", CAPPED, *names],
        cwd=tmp_path,
        env=os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    line, *expansions, sound, imported = result.stdout.splitlines()
    assert "line 1 is longer than the limit" in line
    assert ["expands to over 200 times" in message for message in expansions] == [True] * 3
    assert (sound, imported) == ("1", "[]")
