"""All that needs a GPU, in under nine minutes: the marked tests, the default WN18RR run, and timings beside PyKEEN.

``python -m benchmarks.gpu [DATA] [--out FOLDER]``
"""

import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

LIMIT = 520
"""Seconds for everything."""


def _jobs(data: str, device: str, out: Path, scratch: str) -> dict[str, tuple[int, list[str]]]:
    """Each with the most seconds that it may take, so that one that hangs leaves time for the others."""
    speed = ["benchmarks.speed", data, "--device", device, "--seconds", "2", "--out"]
    shared = ["--numprocesses", "6"] if importlib.util.find_spec("xdist") else []
    # Only these files, since others import what a borrowed machine may lack.
    tests = sorted((Path(__file__).parents[1] / "tests").rglob("test_*.py"))
    marked = [str(path) for path in tests if re.search(r"mark\.(gpu|kernels)", path.read_text("utf-8"))]
    return {
        "tests": (170, ["pytest", "-q", "-m", "gpu or kernels", "--tb", "short", *shared, *marked]),
        "default-run": (150, ["pykeen_mixed", "train", data, "--device", device, "--json", "--out", f"{scratch}/run"]),
        **{f"speed-{work}": (110, [*speed, str(out / f"speed-{work}.json"), work]) for work in ("mure", "tucker")},
    }


@click.command()
@click.argument("data", default="WN18RR")
@click.option("--out", type=click.Path(path_type=Path), default=os.environ.get("OUT", "gpu-results"), show_default=True)
@click.option("--device", default="cuda", show_default=True)
@click.option("--only", multiple=True, help="Run only the job of this name. May be repeated.")
def main(data: str, out: Path, device: str, only: tuple[str, ...]) -> None:
    """DATA is a folder with WN18RR's splits. Each job's output is in FOLDER/NAME.txt as soon as it is printed."""
    from pykeen_mixed.runs.run import device_of

    end, outcomes = time.monotonic() + LIMIT, {}
    device_of(device)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, (seconds, command) in _jobs(data, device, out, scratch).items():
            if only and name not in only:
                continue
            start = time.monotonic()
            with (out / f"{name}.txt").open("w") as log:
                job = subprocess.Popen([sys.executable, "-m", *command], stdout=log, stderr=log, start_new_session=True)
                try:
                    status: int | str = job.wait(min(seconds, max(0, end - start)))
                except subprocess.TimeoutExpired:
                    os.killpg(job.pid, signal.SIGKILL)
                    status = "out of time"
            outcomes[name] = {"status": status, "seconds": round(time.monotonic() - start, 1)}
            (out / "outcomes.json").write_text(json.dumps(outcomes, indent=1))
            click.echo(f"{name}: {outcomes[name]}")
    sys.exit(any(x["status"] for x in outcomes.values()))


if __name__ == "__main__":
    main()
