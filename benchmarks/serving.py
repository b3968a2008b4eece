"""The server on loopback: one client's wait for a query, then many clients and the server's memory.

``python -m benchmarks.serving RUN``
"""

import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import click
import numpy as np

from pykeen_mixed.runs.folder import read_graph


def _client(port: int, queries: list[dict], seconds: float, seed: int) -> list[float]:
    """Milliseconds for each reply; NaN for an error."""
    connection, end, times = HTTPConnection("127.0.0.1", port), time.monotonic() + seconds, []
    rng = np.random.default_rng(seed)
    while (start := time.monotonic()) < end:
        connection.request("GET", f"/api/predict?{urlencode(queries[rng.integers(len(queries))])}")
        (reply := connection.getresponse()).read()
        times.append(1000 * (time.monotonic() - start) if reply.status == 200 else np.nan)
    return times


def _resident_mib(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


@click.command()
@click.argument("run")
@click.option("--clients", default=16, show_default=True)
@click.option("--seconds", default=30.0, show_default=True)
def main(run: str, clients: int, seconds: float) -> None:
    """Ask RUN for both ends of its test triples."""
    graph = read_graph(run)
    rows = graph.labelled(graph.test)
    queries = [{"head": h, "relation": r} for h, r, _ in rows] + [{"tail": t, "relation": r} for _, r, t in rows]
    command = sys.executable, "-m", "pykeen_mixed", "serve", run, "--port", "0"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.findall(r":(\d+)/", server.stdout.readline())[0])
            for name, options in (("plain", {}), ("with probabilities", {"probability": True})):
                times = _client(port, [query | options for query in queries], 4, 0)
                print(json.dumps({"one client": name, "median ms": np.median(times), "queries": len(times)}))
            with ThreadPoolExecutor(clients) as pool:
                list(pool.map(lambda seed: _client(port, queries, 3, seed), range(clients)))
                jobs, memory = [pool.submit(_client, port, queries, seconds, 99 + i) for i in range(clients)], []
                while not all(job.done() for job in jobs):
                    memory.append(_resident_mib(server.pid))
                    time.sleep(0.5)
            times = np.concatenate([job.result() for job in jobs])
            figures = {"queries": len(times), "errors": int(np.isnan(times).sum()), "median ms": np.nanmedian(times)}
            thirds = [round(np.median(x)) for x in np.array_split(memory, 3)]
            print(json.dumps({"clients": clients, **figures, "MiB in each third": thirds}))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
