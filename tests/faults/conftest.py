import sys

import pytest

from tests.faults.processes import Processes, command


@pytest.fixture
def processes(tmp_path):
    """Starts processes in the test's folder, and leaves none behind."""
    started = Processes(tmp_path)
    yield started
    for process in started.all:
        process.kill()
        process.join()


@pytest.fixture
def refusal(capsys, monkeypatch, tmp_path):
    """Runs a command line that fails after it has printed its notes, and gives the error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [])

    def run(*arguments):
        with pytest.raises(SystemExit, match="1"):
            command(*arguments)
        out, err = capsys.readouterr()
        assert (out, err.splitlines()[-1][:7]) == ("", "Error: ")
        return err.splitlines()[-1]

    return run
