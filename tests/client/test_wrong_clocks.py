"""Whatever a machine's clock says, events follow their exposure and are stored at the server's time."""

import json
import subprocess
import sys
from urllib.parse import unquote

import pytest
from fastapi.testclient import TestClient
from senders import claude_logs, rows
from skewed import run_skewed
from support import ROOT, Server, exposure, free_port, node_modules, wait_for

from abplatform import clock
from abplatform.client.server_clock import ServerClock, steady
from abplatform.server.app import create_app
from abplatform.server.services import Services

SLOW, FAST = -600, 2 * 86_400
ONLINE = """
client = abplatform.Client(startup_seconds=30)
session = client.session(sys.argv[1])
session.flag("test")
"""
FLUSH = "\nsys.exit(not client.flush(30))"


@pytest.fixture
def began(lab, monkeypatch):
    lab.define(variants="{control: {value: {claude: {model: a}}}, new: {value: {claude: {model: b}}}}")
    monkeypatch.setenv("ABPLATFORM_KEY", lab.key("client"))
    return clock.now()


@pytest.fixture
def served(began, server, monkeypatch):
    monkeypatch.setenv("ABPLATFORM_URL", server.url)
    return server


def counted(lab, began):
    """Each user's credits from their exposure on. All times must be true to a second."""
    exposed = dict(rows(lab, 'SELECT "user", time FROM exposures'))
    for time in (*exposed.values(), *(event.time for event in lab.events())):
        assert began - clock.SECOND <= time <= clock.now() + clock.SECOND
    return {
        user: sum(e.credits or 0 for e in lab.events() if e.user == user and e.time >= time)
        for user, time in exposed.items()
    }


def test_the_sdk_on_a_wrong_clock_that_is_then_put_right(lab, began, served):
    calls = """
from abplatform import clock
session.model_call(credits=1)
session.model_call(credits=2, time=clock.to_datetime(clock.now()))
session.model_call(credits=4)
client.flush(30)
skew[0] = 0
session.model_call(credits=8)"""
    for user, skew in (("slow", SLOW), ("fast", FAST)):
        run_skewed(skew, ONLINE + calls + FLUSH, user)
    assert counted(lab, began) == {"slow": 15, "fast": 15}


def test_events_that_wait_in_the_spool_stay_after_their_exposure(lab, began, monkeypatch, tmp_path):
    port = free_port()
    monkeypatch.setenv("ABPLATFORM_URL", f"http://127.0.0.1:{port}")
    # The clock at the exposure, while the server is away, and when the spool is sent.
    machines = {
        "put-right-after": (SLOW, SLOW, 0),
        "put-right-before": (FAST, 0, 0),
        "new": (None, FAST, FAST),
    }

    def on_each(step, script):
        for user, skews in machines.items():
            if skews[step] is not None:
                run_skewed(skews[step], script, user, XDG_STATE_HOME=str(tmp_path / user))

    with Server(lab.root, port=port) as server:
        on_each(0, ONLINE + FLUSH)
        server.evaluate(lab.bearer("client"), "new")
        wait_for(lambda: len(counted(lab, began)) == 3)
    on_each(1, "abplatform.Client().session(sys.argv[1]).model_call(credits=1)")
    with Server(lab.root, port=port):
        on_each(2, "client = abplatform.Client()" + FLUSH)
    assert counted(lab, began) == dict.fromkeys(machines, 1)


@pytest.mark.parametrize("skew", [SLOW, FAST])
def test_a_launched_agents_telemetry_and_signals(lab, began, served, tmp_path, skew):
    (agent := tmp_path / "claude").write_text(
        f"#!{sys.executable}\nimport os, json; print(json.dumps({{**os.environ}}))"
    )
    agent.chmod(0o755)
    patient = "import abplatform.client.launcher.launch as launch; launch.SERVER_SECONDS = 30; main()"
    variables = {"PATH": str(tmp_path), "HOME": str(tmp_path), "ABPLATFORM_USER": "u"}
    given = json.loads(run_skewed(skew, patient, "run", "--", "claude", **variables))
    resource = dict(map(unquote, pair.split("=")) for pair in given["OTEL_RESOURCE_ATTRIBUTES"].split(","))
    whole_seconds = (clock.now() // clock.SECOND + skew) * clock.SECOND
    for dollars, local in (("0.01", whole_seconds), ("0.02", clock.now())):  # then the clock is put right
        call = {"event.name": "api_request", "speed": "fast", "cost_usd": dollars, "request_id": dollars}
        logs = claude_logs(resource, **call, **{"event.timestamp": clock.to_datetime(local).isoformat()})
        served.http.post("/v1/logs", json=logs, headers=lab.bearer("client"))
    run_skewed(skew, "main()", "signal", "satisfaction", "1", **given)
    assert len(lab.events()) == 3
    assert counted(lab, began) == {"u": 3}


def test_the_typescript_client(lab, began, served, tmp_path):
    options = ["--strict", "--target", "es2022", "--module", "nodenext", "--lib", "es2022,dom"]
    source = ROOT / "examples/abplatform.ts"
    subprocess.run([node_modules() / ".bin/tsc", *options, "--outDir", tmp_path, source], check=True)
    script = """
const { Client } = require("./abplatform.js");
(async () => {
  const real = Date.now;
  for (const [user, seconds] of [["slow", -600], ["fast", 172800]]) {
    Date.now = () => real() + seconds * 1000;
    const client = new Client(process.env.ABPLATFORM_URL, process.env.ABPLATFORM_KEY);
    client.enqueue({ type: "signal", user, name: "before any answer" });
    const session = await client.session(user, { actor: "bot", secret: "x" });
    while (!session.flag("test", null)) await session.refresh();
    session.record({ type: "model_call", credits: 1 });
    if (seconds > 0) Date.now = real;
    session.record({ type: "model_call", credits: 2 });
    await session.close();
  }
})();
"""
    lab.define(variants="[control, new]", run=2, exclude="{where: {actor: [bot]}}")
    served.evaluate(lab.bearer("client"), "u", "a-flag-that-makes-the-server-look-for-new-ones")
    subprocess.run(["node", "-e", script], check=True, timeout=60)
    assert (counted(lab, began), len(lab.events())) == ({"slow": 3, "fast": 3}, 6)
    assert rows(lab, "SELECT DISTINCT attributes FROM exposures") == [('{"actor": "bot"}',)]


def test_a_late_answer_does_not_set_the_clock_back_behind_an_exposure():
    ours = ServerClock()
    ours.check(str(clock.now() + clock.HOUR), steady())
    exposed_at = ours.now()
    ours.check(str(clock.now() + clock.HOUR - clock.MINUTE), steady())
    assert ours.now() >= exposed_at > clock.now() + clock.HOUR - clock.MINUTE


def test_a_right_clock_is_left_alone(lab, served):
    script = ONLINE + "print(client._clock.offset)"
    assert run_skewed(0, script, "u") == "0\n"


def test_only_an_evaluation_is_stamped_by_the_server_and_not_when_it_is_written(lab, began):
    http = TestClient(create_app(Services(lab.database)), headers=lab.bearer("client"))
    http.post("/ofrep/v1/evaluate/flags/test", json={"context": {"targetingKey": "asked"}})
    answered = clock.now()
    http.post("/v1/events", json={"events": [exposure("sent", "new")]})
    http.post("/v1/logs", json=claude_logs({"abplatform.user": "otlp", "abplatform.variant.test": "new"}))
    http.app.state.services.exposures.flush()
    ((user, time),) = rows(lab, 'SELECT "user", time FROM exposures WHERE stamped_by_server')
    assert (user, began <= time <= answered, sum(lab.units().values())) == ("asked", True, 3)
