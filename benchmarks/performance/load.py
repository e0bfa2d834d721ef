"""Clients that load a server, and the memory that it takes."""

import json
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from tempfile import NamedTemporaryFile

CONNECTIONS = 16
OFREP = "/ofrep/v1/evaluate/flags/test"


class Http:
    def __init__(self, url: str, key: str) -> None:
        self._connection = HTTPConnection(url.removeprefix("http://"), timeout=900)
        self._headers = {"Authorization": f"Bearer {key}"}

    def ask(self, path: str, body: bytes | None = None) -> bytes:
        self._connection.request("GET" if body is None else "POST", path, body, self._headers)
        response = self._connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise RuntimeError(f"{path}: {response.status} {answer[:200]!r}")
        return answer

    def close(self) -> None:
        self._connection.close()


def send_all(url: str, key: str, bodies: Iterable[bytes]) -> float:
    """Events acknowledged per second."""
    waiting, lock = iter(bodies), threading.Lock()

    def send(_: int) -> int:
        accepted = 0
        while True:
            with lock:
                if (body := next(waiting, None)) is None:
                    return accepted
            # A connection for each batch, as the SDK does.
            with closing(Http(url, key)) as http:
                accepted += json.loads(http.ask("/v1/events", body))["accepted"]

    started = time.perf_counter()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return sum(pool.map(send, range(CONNECTIONS))) / (time.perf_counter() - started)


def evaluations_per_second(url: str, key: str) -> float:
    """By wrk, which is quick enough not to be what is measured."""
    with NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(f"""
            local n = 0
            request = function()
              n = (n + 1) % 5000
              local body = string.format('{{"context": {{"targetingKey": "sim-%05d"}}}}', n)
              return wrk.format("POST", "{OFREP}", {{Authorization = "Bearer {key}"}}, body)
            end""")
        script.flush()
        report = subprocess.check_output(["wrk", "-t1", "-c32", "-d5s", "-s", script.name, url], text=True)
    if "Non-2xx" in report:
        raise RuntimeError(report)
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])


def evaluation_delays(url: str, key: str, until: Callable[[], bool], per_second: int = 100) -> list[float]:
    """From when each was due, so that a stall counts against all that it held up."""

    def evaluate(n: int, due: float) -> float:
        with closing(Http(url, key)) as http:
            http.ask(OFREP, json.dumps({"context": {"targetingKey": f"sim-{n:05}"}}).encode())
        return time.perf_counter() - due

    started, sent = time.perf_counter(), []
    with ThreadPoolExecutor(32) as pool:
        for n in count():
            if until():
                break
            time.sleep(max((due := started + n / per_second) - time.perf_counter(), 0))
            sent.append(pool.submit(evaluate, n, due))
    return [delay.result() for delay in sent]


@contextmanager
def peak_memory(pid: int) -> Iterator[list[float]]:
    """Its one item becomes the most MB that a process and its children held, shared pages counted once."""
    peak, done = [0.0], threading.Event()

    def watch() -> None:
        while not done.wait(0.25):
            with suppress(OSError, IndexError):
                family = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
                sizes = (
                    re.findall(r"^Pss:\s+(\d+)", Path(f"/proc/{each}/smaps_rollup").read_text(), re.M)[0]
                    for each in family
                )
                peak[0] = max(peak[0], sum(map(int, sizes)) * 1024 / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()
