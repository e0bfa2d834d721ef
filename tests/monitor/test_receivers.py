import json
from types import SimpleNamespace

import pytest
import requests
from alerting import harm
from receiver import SECRET
from standardwebhooks import Webhook
from support import RAMP, both, call

from abplatform.monitor import kill_switch, receivers


@pytest.fixture
def posted(monkeypatch):
    """What apprise would have sent to a service. Nothing leaves this process."""
    bodies, answer = [], SimpleNamespace(status_code=200, content=b"ok", text="ok", headers={})
    monkeypatch.setattr(
        requests.Session, "request", lambda *_, **sent: bodies.append(json.loads(sent["data"])) or answer
    )
    return bodies


def test_users_text_mentions_nobody_and_links_nowhere_in_slack(lab, cli, monkeypatch, posted):
    monkeypatch.setenv("ABPLATFORM_ALERT_URLS", "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ")
    lab.define()
    cli(
        "stop",
        "test",
        "--reason",
        "<!channel> @here [click](https://example.com) <https://example.com|click>",
    )
    text = json.dumps(posted[0], ensure_ascii=False)
    assert "click" in text
    assert not any(active in text for active in ("<!", "@here", "](", "|click>"))


def test_the_test_command_tries_every_receiver(lab, cli, webhook):
    assert "No receiver is set" in cli("alerts", "test").err
    working, _ = webhook(), webhook(503)
    done = cli("alerts", "test")
    assert (done.code, [line.partition(": ")[2] for line in done.out.splitlines()]) == (
        1,
        ["delivered", "failed (HTTP 503)"],
    )
    assert (
        Webhook(SECRET).verify(working.requests[0].body, working.requests[0].headers)["type"]
        == "experiment.test"
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ALERT_URLS": "json://127.0.0.1/x slak://CANARY"}, "ABPLATFORM_ALERT_URLS: URL number 2"),
        (
            {"WEBHOOK_URLS": "file:///CANARY", "WEBHOOK_SECRET": SECRET},
            "ABPLATFORM_WEBHOOK_URLS: URL number 1",
        ),
        ({"WEBHOOK_URLS": "http://127.0.0.1/CANARY"}, "webhooks need a base64 secret"),
    ],
)
def test_a_bad_receiver_is_refused_without_being_shown_and_blocks_no_stop(
    lab, cli, monkeypatch, caplog, settings, message
):
    for name, value in settings.items():
        monkeypatch.setenv(f"ABPLATFORM_{name}", value)
    lab.define()
    error = cli("stop", "test", "--reason", "x").err
    assert (message in error, "CANARY" in error + caplog.text, list(lab.run().stops)) == (
        True,
        False,
        ["new"],
    )


def test_a_webhook_whose_answer_trickles_in_is_given_up(lab, cli, webhook, monkeypatch):
    monkeypatch.setattr(receivers, "TIMEOUT_SECONDS", 0.5)
    webhook("trickle")
    assert "failed (TimeoutError)" in cli("alerts", "test").out


@pytest.mark.parametrize(
    ("service", "limit", "text_of"),
    [
        ("pagerduty://integration@key", 1024, lambda body: body["payload"]["summary"]),
        (f"discord://{'1' * 18}/{'t' * 64}", 2000, lambda body: body["content"]),
    ],
    ids=["pagerduty", "discord"],
)
def test_a_long_reason_is_cut_to_the_receivers_limit_and_keeps_its_link(
    lab, cli, monkeypatch, posted, service, limit, text_of
):
    monkeypatch.setenv("ABPLATFORM_ALERT_URLS", service)
    lab.define()
    cli("stop", "test", "--reason", "why@" * 500)
    (text,) = map(text_of, posted)
    assert limit - 50 < len(text) <= limit
    assert text.startswith("test: stopped new")
    assert text.endswith("/experiments/test?run=1&variant=new")


def test_only_harm_and_an_unguarded_experiment_are_critical(lab, cli, monkeypatch, posted):
    monkeypatch.setenv("ABPLATFORM_ALERT_URLS", "pagerduty://integration@key")
    for key, keys in {"auto": {}, "warned": {"on_harm": "alert"}, "manual": {}, "broken": {}}.items():
        lab.define(key, **keys)
    lab.define(**RAMP)
    both(lab)
    cli("stop", "manual", "--reason", "by hand")
    cli("check")
    for key in ("auto", "warned"):
        harm(lab, experiment=key)
    lab.send(call("new-0-0", model="nobody-knows"), call("new-0-1", model="nobody-knows"))
    take = kill_switch.take_snapshot
    monkeypatch.setattr(
        kill_switch,
        "take_snapshot",
        lambda d, run, *a, **k: 1 / 0 if run.key == "broken" else take(d, run, *a, **k),
    )
    cli("check")
    severities = {body["payload"]["summary"].splitlines()[0]: body["payload"]["severity"] for body in posted}
    assert {title for title, severity in severities.items() if severity == "critical"} == {
        "auto: stopped new",
        "warned: new does harm",
        "test: stopped new",
        "broken: could not be checked",
    }
    assert (
        severities["manual: stopped new"]
        == severities["auto: the health check unpriced_calls fails"]
        == "warning"
    )
    assert severities["test: ramped to 50%"] == "info"
