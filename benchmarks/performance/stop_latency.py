"""The time from a batch that proves harm to an SDK client getting the control and a webhook arriving."""

import json
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from abplatform import Client, clock
from benchmarks.performance.dataset import Sent, variant_of
from benchmarks.performance.report import Row
from benchmarks.performance.stage import Stage

TRIALS, USERS = 5, 2000
_arrivals: "queue.Queue[float]" = queue.Queue()


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if (
            b"experiment.stopped" in (body := self.rfile.read(int(self.headers["Content-Length"])))
            and b"trial-" in body
        ):
            _arrivals.put(time.monotonic())
        self.send_response_only(204)
        self.end_headers()


@contextmanager
def webhook() -> Iterator[dict[str, str]]:
    """Yields the settings that name it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{receiver.server_port}"
        yield {"ABPLATFORM_WEBHOOK_URLS": url, "ABPLATFORM_WEBHOOK_SECRET": "whsec_c2VjcmV0"}
        receiver.shutdown()


def _proof_of_harm(key: str) -> bytes:
    """The variant costs twice as much."""
    events: list[Sent] = []
    for n in range(USERS):
        who = {"user": f"{key}-{n}", "time": clock.to_datetime(clock.now()).isoformat()}
        variant = variant_of(key, who["user"])
        events.append(who | {"id": "x", "type": "exposure", "experiment": key, "variant": variant})
        events.append(
            who | {"id": "c", "type": "model_call", "credits": (1 + n % 7) * (1 + (variant == "new"))}
        )
    return json.dumps({"events": events}).encode()


def stop(stage: Stage) -> Iterator[Row]:
    """With default settings, beside the loaded experiment. The clock starts before the batch is sent."""
    keys, to_control, to_webhook = [f"trial-{n}" for n in range(TRIALS)], [], []
    for key in keys:
        stage.define_empty(key)
    with (
        webhook() as settings,
        stage.serving(settings) as server,
        Client(server.url, server.key, telemetry=False, startup_seconds=10) as client,
    ):
        for key in keys:
            user = next(f"u{n}" for n in count() if variant_of(key, f"u{n}") == "new")
            if client.flag(key, user) != "new":
                raise RuntimeError("The variant was not being served.")
            # Each trial begins just after the pass that ended the last, which is the longest wait.
            batch, started = _proof_of_harm(key), time.monotonic()
            server.send_all("/v1/events", [batch])
            while client.flag(key, user) != "control":
                if time.monotonic() > started + 120:
                    raise TimeoutError("The variant was not stopped.")
                time.sleep(0.01)
            to_control.append(time.monotonic() - started)
            to_webhook.append(_arrivals.get(timeout=60) - started)
    for end, took in (("control at an SDK client", to_control), ("the webhook", to_webhook)):
        yield Row(f"From proof of harm to {end}, slowest of {TRIALS}", max(took))
