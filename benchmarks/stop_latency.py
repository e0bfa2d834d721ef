"""The time from a batch that proves harm to an SDK client getting the control and a webhook arriving."""

import queue
import statistics
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from abplatform import Client, clock
from abplatform.client.connection import Connection, batch_of
from abplatform.flags.hashing import bucket
from benchmarks.workspace import workspace

TRIALS, USERS = 8, 2000
arrivals: "queue.Queue[float]" = queue.Queue()


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if b"experiment.stopped" in self.rfile.read(int(self.headers["Content-Length"])):
            arrivals.put(time.monotonic())
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object, **__: object) -> None:
        pass


def proof_of_harm(key: str) -> bytes:
    events: list[dict[str, object]] = []
    for n in range(USERS):
        who: dict[str, object] = {"user": f"{key}-{n}", "time": clock.to_datetime(clock.now()).isoformat()}
        events.append(
            who | {"id": "x", "type": "exposure", "experiment": key, "variant": "new" if n % 2 else "control"}
        )
        events.append(who | {"id": "c", "type": "model_call", "credits": (1 + n % 7) * (1 + n % 2)})
    return batch_of(events)


def main() -> None:
    receiver = ThreadingHTTPServer(("127.0.0.1", 0), Webhook)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    settings = {
        "ABPLATFORM_WEBHOOK_URLS": f"http://127.0.0.1:{receiver.server_port}",
        "ABPLATFORM_WEBHOOK_SECRET": "whsec_c2VjcmV0",
    }
    keys, to_control, to_webhook = [f"trial-{n}" for n in range(TRIALS)], [], []
    with workspace() as space:
        for key in keys:
            space.define(key, "{start: 2025-01-01, variants: [control, new], primary: credits_per_user_day}")
        with (
            space.serving(settings) as (url, _),
            Client(url, space.key("client"), telemetry=False, startup_seconds=10) as client,
        ):
            for key in keys:
                user = next(f"u{n}" for n in count() if bucket(f"{key}:1:", f"u{n}") >= 5000)
                if client.flag(key, user) != "new":
                    raise RuntimeError("the variant was not being served")
                # Each trial begins just after the pass that ended the last, which is the longest wait.
                batch, started = proof_of_harm(key), time.monotonic()
                Connection(url, space.key("client")).send(batch, timeout=30)
                while client.flag(key, user) != "control":
                    time.sleep(0.01)
                to_control.append(time.monotonic() - started)
                to_webhook.append(arrivals.get(timeout=60) - started)
    for label, seconds in (("The SDK serves the control", to_control), ("The webhook arrives", to_webhook)):
        print(f"{label}: median {statistics.median(seconds):.1f} s, slowest {max(seconds):.1f} s of {TRIALS}")


if __name__ == "__main__":
    main()
