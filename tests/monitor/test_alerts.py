import signal

from alerting import alerts_of, harm
from forked import Forked
from prometheus_client.parser import text_string_to_metric_families
from receiver import SECRET, Receiver
from standardwebhooks import Webhook
from support import Server, call, exposure, free_port, instant, on_both_databases, wait_for

from abplatform.monitor import receivers
from abplatform.store.runs import history


@on_both_databases
def test_a_stop_alert_is_signed_and_says_what_why_how_much_and_where(lab, cli, webhook, monkeypatch):
    monkeypatch.setenv("ABPLATFORM_PUBLIC_URL", "https://ab.example.com/")
    receiver = webhook()
    lab.define()
    harm(lab)
    for _ in range(2):
        cli("check")
    (request,) = receiver.requests
    data = Webhook(SECRET).verify(request.body, request.headers)["data"]
    assert (data["title"], data["url"]) == (
        "test: stopped new",
        "https://ab.example.com/experiments/test?run=1&variant=new",
    )
    assert data["evidence"]["credits_per_day"] == 60 * 600 / 2
    for words in (
        "% higher, which is worse by more than its 5% margin.",
        "Next: Fix the variant",
        "costing $180 a day, about $120 more",
        "at their next launch",
    ):
        assert words in data["message"]
    assert "delivered" in cli("alerts", "list").out


def test_failures_are_retried_with_back_off_and_the_same_id(lab, cli, webhook, skip_ahead):
    receiver = webhook(500, 302, 429)
    lab.define()
    cli("stop", "test", "--reason", "by hand")
    for seconds, tries in ((0, 1), (2, 2), (2, 2), (2, 3), (60, 3), (30, 4), (1000, 4)):
        assert (alerts_of(lab)[0][1][0].delivered_at is None) == (len(receiver.requests) < 4)
        skip_ahead(seconds)
        cli("check")
        assert len(receiver.requests) == tries
    assert len({request.headers["Webhook-Id"] for request in receiver.requests}) == 1


def test_a_receiver_that_stays_dead_is_given_up_in_plain_sight(lab, cli, monkeypatch, skip_ahead):
    monkeypatch.setenv("ABPLATFORM_ALERT_URLS", f"json://127.0.0.1:{free_port()}/x")
    lab.define()
    cli("stop", "test", "--reason", "by hand")
    assert (
        "after 1 try (the service could not be reached, or refused it). It will" in cli("alerts", "list").out
    )
    skip_ahead(3 * 86_400)
    cli("check")
    assert "It was given up." in cli("alerts", "list").out


def test_a_hung_receiver_delays_neither_the_stop_nor_the_others_and_no_url_shows(lab, webhook, monkeypatch):
    hung, working = webhook("hang"), webhook()
    with Receiver() as service:
        dead = f"json://127.0.0.1:{free_port()}/TOKEN-CANARY"
        monkeypatch.setenv("ABPLATFORM_ALERT_URLS", f"{dead} {service.url.replace('http', 'json')}")
        monkeypatch.setenv("ABPLATFORM_CHECK_SECONDS", "0.2")
        lab.define()
        with Server(lab.root) as server:
            harm(lab)
            wait_for(
                lambda: hung.requests and working.requests and service.requests and "failed" in server.output
            )
            wait_for(lambda: sum(bool(delivery.delivered_at) for delivery in alerts_of(lab)[0][1]) == 2)
            assert {d.last_error for d in alerts_of(lab)[0][1] if d.receiver.startswith("Webhook")} == {None}
            shown = server.http.get("/alerts", headers=(viewer := lab.bearer("viewer"))).text
            shown += server.http.get("/metrics", headers=viewer).text
    assert service.requests[0].json["message"].endswith(f"{server.url}/experiments/test?run=1&variant=new")
    assert "test: stopped new" in shown
    assert "CANARY" not in shown + server.output + lab.stored_bytes().decode(errors="ignore")


@on_both_databases
def test_several_servers_stop_once_and_alert_once(lab, webhook, monkeypatch):
    monkeypatch.setenv("ABPLATFORM_CHECK_SECONDS", "0.05")
    receiver = webhook()
    lab.define()
    with Server(lab.root), Server(lab.root), Server(lab.root):
        lab.send(
            *(
                e
                for n in range(120)
                for e in (
                    exposure(f"u{n}", "new" if n % 2 else "control"),
                    call(f"u{n}", credits=(1 + n % 3) * (1 + 3 * (n % 2))),
                )
            )
        )
        wait_for(lambda: alerts_of(lab) and any(delivery.delivered_at for delivery in alerts_of(lab)[0][1]))
    with lab.database.read() as connection:
        assert [entry.kind for entry in history.entries(connection, lab.run())] == ["applied", "stopped"]
    assert len(receiver.requests) == 1


KILLED_AT_A_STEP = """
import itertools, os, signal
from sqlalchemy import Engine, event
from abplatform.monitor import delivery, kill_switch

steps, fatal, armed = itertools.count(), FATAL_STEP, []
def step(*_):
    if armed and next(steps) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)
act, send = kill_switch._act_on, delivery.Courier._send
kill_switch._act_on = lambda *given: (armed.append(1), step(), act(*given))[2]
delivery.Courier._send = lambda *given: (step(), send(*given), step())[1]
event.listen(Engine, "commit", step)
event.listen(Engine, "after_cursor_execute", lambda _, __, sql, *___: sql.startswith(("INSERT", "UPDATE")) and step())
"""


@on_both_databases
def test_kill_9_at_every_write_between_evidence_and_delivery_loses_nothing(lab, cli, webhook, skip_ahead):
    receiver = webhook()
    lab.define()
    harm(lab, users=40)
    for fatal_step in range(99):
        with lab.database.write() as connection:
            for table in ("stops", "history", "alerts", "deliveries"):
                connection.exec_driver_sql(f"DELETE FROM {table}")
        receiver.requests.clear()
        before = KILLED_AT_A_STEP.replace("FATAL_STEP", str(fatal_step))
        code = Forked(["check"], cwd=lab.root, log=lab.root / "log", before=before).wait(60)
        assert len(lab.run().stops) == len(alerts_of(lab))
        skip_ahead(21)
        cli("check")
        assert list(lab.run().stops) == ["new"]
        assert (
            len(
                {
                    Webhook(SECRET).verify(r.body, r.headers) and r.headers["Webhook-Id"]
                    for r in receiver.requests
                }
            )
            == 1
        )
        if code != -signal.SIGKILL:
            break
    assert (code, fatal_step > 12) == (0, True)


def test_health_failures_and_the_end_alert_once_each(lab, cli, webhook):
    receiver = webhook()
    lab.define("over", now=instant(0), end="2025-09-05")
    lab.define()
    lab.send(exposure("u", "new"), exposure("u", "new", experiment="over"), call(model="nobody-knows"))
    for _ in range(2):
        cli("check")
    assert [request.json["data"]["title"] for request in receiver.requests] == [
        "test: the health check unpriced_calls fails",
        "over: finished",
    ]
    assert "new: Inconclusive" in receiver.of_type("finished")[0].json["data"]["message"]


def test_the_heartbeat_and_prometheus_metrics(lab, webhook, monkeypatch):
    monkeypatch.setenv("ABPLATFORM_CHECK_SECONDS", "0.2")
    webhook()
    lab.define()
    harm(lab)
    with Server(lab.root) as server:

        def samples():
            families = text_string_to_metric_families(
                server.http.get("/metrics", headers=lab.bearer("viewer")).text
            )
            return {
                (s.name.removeprefix("abplatform_"), *s.labels.values()): s.value
                for f in families
                for s in f.samples
            }

        wait_for(
            lambda: (
                samples().get(("alert_deliveries_total", "delivered"))
                and samples()["last_check_timestamp_seconds",]
            )
        )
        server.http.post("/v1/events", json={"events": [call(), call(), 5]}, headers=lab.bearer("client"))
        wait_for(lambda: server.evaluate(lab.bearer("client"), "u")["reason"] == "DISABLED")
        found, health = samples(), server.http.get("/healthz").json()
        assert server.http.get("/metrics").status_code == 401
    assert (found["events_total", "accepted", "events"], found["events_total", "rejected", "events"]) == (
        2,
        1,
    )
    assert (
        found["stops_total",],
        found["flag_evaluations_total", "DISABLED"],
        found["checks_total", "done"] > 0,
    ) == (1, 1, True)
    assert (health["status"], health["monitor"]["seconds_ago"] < 60) == ("ok", True)


def test_an_alert_that_failed_goes_to_the_corrected_receiver(lab, cli, webhook, monkeypatch):
    receiver = webhook()
    lab.define()
    with monkeypatch.context() as mistake:
        mistake.setenv("ABPLATFORM_WEBHOOK_URLS", f"http://127.0.0.1:{free_port()}")
        cli("stop", "test", "--reason", "by hand")
    cli("check")
    assert (len(receiver.requests), still_to_send(cli)) == (1, 0)


def still_to_send(cli):
    listed = cli("alerts", "list").out
    return listed.count("waiting to be sent") + listed.count("will be tried again")


@on_both_databases
def test_every_alert_behind_a_hanging_receiver_reaches_its_replacement(lab, cli, webhook, monkeypatch):
    monkeypatch.setattr(receivers, "TIMEOUT_SECONDS", 0.2)
    hung = webhook(*["hang"] * 9)
    lab.define(variants="[control, a, b, c]")
    cli("stop", "test", "--reason", "by hand")
    assert still_to_send(cli) == 3
    monkeypatch.setattr(receivers, "TIMEOUT_SECONDS", 10)
    with Receiver() as replacement:
        monkeypatch.setenv("ABPLATFORM_WEBHOOK_URLS", replacement.url)
        cli("check")
    assert sorted(request.json["data"]["variant"] for request in replacement.requests) == ["a", "b", "c"]
    assert len(hung.requests) <= 1
    assert still_to_send(cli) == 0


def test_alerts_that_keep_failing_starve_no_other(lab, cli, webhook, skip_ahead):
    receiver = webhook(500, 500)
    lab.define(variants="[control, a, b, c]")
    cli("stop", "test", "--reason", "by hand")
    for _ in range(2):
        skip_ahead(10)
        cli("check")
    assert {request.json["data"]["variant"] for request in receiver.requests[:3]} == {"a", "b", "c"}
