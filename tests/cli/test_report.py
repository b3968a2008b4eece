import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest


@pytest.fixture(autouse=True)
def run(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "runs/fixtures/format-1/ComplEx", tmp_path / "run")


def test_the_page_takes_a_free_name_and_figures_are_saved(cli, run):
    (run / "report.html").write_text("mine")
    assert cli("report", "run", "--figures", "figures", "--format", "svg").out.strip() == str(Path("run/report-2.html"))
    assert (run / "report.html").read_text() == "mine"
    files = sorted(Path("figures").iterdir())
    assert [path.stem for path in files] == ["degree-metrics", "degrees", "entities-complex", "history", "relations"]
    assert all(ElementTree.parse(path).find(".//{*}text") is not None for path in files)
    assert (run / "report-2.html").read_text(encoding="utf-8").count("<svg") == len(files)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "mine.html"], "exists"),
        (["--out", "page.pdf"], "must end in .html"),
        (["--out", "nowhere/page.html"], "nowhere"),
        (["--figures", "."], "not empty"),
        (["--format", "svg"], "--figures"),
        (["--entity", "atlantis"], "no entity 'atlantis'"),
        (["--relation", "atlantis"], "no relation 'atlantis'"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(cli, options, cause):
    Path("mine.html").write_text("mine")
    assert cause in cli("report", "run", *options, fails=True).err
    assert {str(path): path.read_text() for path in Path().rglob("*.html")} == {"mine.html": "mine"}


@pytest.mark.parametrize("package", ["matplotlib", "jinja2"])
def test_a_missing_package_names_its_install_command(cli, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    assert f"{package}: run pip install 'pykeen-mixed[plot]'" in cli("report", "run", fails=True).err
