import base64
import gzip
import json
import re
from collections import Counter

import pytest
from fastapi.testclient import TestClient
from google.protobuf import json_format
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from senders import Sender
from support import call, instant, on_both_databases, shared

from abplatform import clock
from abplatform.analysis.ledger.stored import stored_report
from abplatform.server.app import create_app
from abplatform.server.services import Services
from abplatform.store.events.summaries import uncounted_usage

CAPTURES = [
    *("claude-code", "claude-code-retry", "codex", "codex-codemode", "codex-retry"),
    *("copilot", "copilot-byok", "copilot-retry", "gemini-cli", "gemini-cli-retry"),
]
JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
PRIVATE = re.compile(rb"CANARY|devbox|/home/dev|hello\.py|example\.com")


@pytest.fixture
def http(lab, monkeypatch):
    # So that a clock set before the captures were made does not reject them.
    now = clock.now
    monkeypatch.setattr(clock, "now", lambda: max(now(), 1_798_761_600 * clock.SECOND))
    return TestClient(create_app(Services(lab.database)), headers=lab.bearer("client"))


def requests_of(capture):
    folder = shared(f"otlp/{capture}")
    for request in json.loads((folder / "requests.json").read_text()):
        headers = {
            name: value for name, value in request["headers"].items() if name.lower().startswith("content-")
        }
        yield request["path"], (folder / request["file"]).read_bytes(), headers


def replay(http, requests):
    for path, body, headers in requests:
        answer = http.post(path, content=body, headers=headers)
        assert (answer.status_code, answer.content) in ((200, b"{}"), (200, b"")), answer.text


def attributes(values):
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in values.items()]


def logs(resource, *records):
    stamped = [
        {"timeUnixNano": str((instant(1) + n) * 1000), "attributes": attributes(r)}
        for n, r in enumerate(records)
    ]
    return {
        "resourceLogs": [
            {"resource": {"attributes": attributes(resource)}, "scopeLogs": [{"logRecords": stamped}]}
        ]
    }


def claude(*records, **resource):
    return logs(
        {"service.name": "claude-code", "abplatform.user": "u", "session.id": "s"} | resource, *records
    )


@on_both_databases
@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize("order", [1, -1], ids=["in order", "reversed"])
def test_every_capture_gives_its_true_usage_once(lab, http, capture, order):
    truth = json.loads(shared(f"otlp/{capture}/truth.json").read_text())
    variant = re.search(r"variant\.capture=([\w-]+)", truth["env"]["OTEL_RESOURCE_ATTRIBUTES"])[1]
    lab.define("capture", variants=f"[control, {variant}]")
    names = {"model_calls": "model_calls", "input_tokens": "input_total", "output_tokens": "output_total"}
    names |= {"cache_read_tokens": "cache_read", "cache_write_tokens": "cache_write"}
    for _ in range(2):
        replay(http, list(requests_of(capture))[::order])
        usage = lab.usage()
        assert {ours: usage[ours] or 0 for ours in names} == {
            ours: truth["totals"][theirs] for ours, theirs in names.items()
        }
    assert (usage["users"], usage["sessions"], usage["unpriced_calls"]) == (1, 1, 0)
    if "nano_aiu" in truth["totals"]:
        assert usage["credits"] == pytest.approx(truth["totals"]["nano_aiu"] / 1e9)
    arm = lab.results("capture").variants[variant]
    assert (arm.units, arm.metrics["credits_per_task"].value) == (1, pytest.approx(usage["credits"]))


@on_both_databases
@pytest.mark.parametrize(
    ("capture", "client"),
    [
        ("claude-code", "claude-code"),
        ("codex", "codex"),
        ("copilot-byok", "copilot-cli"),
        ("gemini-cli", "gemini-cli"),
    ],
)
def test_a_key_that_sends_only_metrics_is_named_until_it_sends_calls(lab, http, monkeypatch, capture, client):
    monkeypatch.setattr(clock, "now", lambda: 1_798_848_000 * clock.SECOND)  # the day after the captures

    def uncounted():
        with lab.database.read() as connection:
            return [each.client for each in uncounted_usage(connection, now=clock.now())]

    requests = list(requests_of(capture))
    replay(http, [each for each in requests if each[0] == "/v1/metrics"])
    assert uncounted() == [client]
    replay(http, requests)
    assert uncounted() == []


def test_another_keys_calls_do_not_hide_a_service_that_sends_only_metrics(lab, http):
    def send(name, key):
        points = {"dataPoints": [{"sum": 900, "count": "2"}], "aggregationTemporality": 1}
        metrics = [{"metrics": [{"name": name, "histogram": points}]}]
        http.post("/v1/metrics", json={"resourceMetrics": [{"scopeMetrics": metrics}]}, headers=key.headers)
        return http.get("/status", headers=viewer).text

    viewer, quiet, other = lab.bearer("viewer"), Sender(lab, "metrics-only"), Sender(lab, "other")
    other.send(call())
    assert "not counted" not in send("http.server.duration", quiet) + send("gen_ai.client.token.usage", other)
    assert "Sent with the key metrics-only." in send("gen_ai.client.token.usage", quiet)


def test_nothing_private_in_the_captures_reaches_the_database_or_the_log(lab, server):
    key = lab.bearer("client")
    for capture in CAPTURES:
        for path, body, headers in requests_of(capture):
            assert (
                server.http.post(
                    path, content=iter([body[:99], body[99:]]), headers=headers | key
                ).status_code
                == 200
            )
    assert any(PRIVATE.search(body) for _, body, _ in requests_of("gemini-cli"))
    assert lab.usage()["model_calls"] > 0
    assert not PRIVATE.search(lab.stored_bytes() + server.output.encode())


@pytest.mark.parametrize(
    ("capture", "version", "tools"),
    [
        ("claude-code", "2.1.358", [("read", True), ("shell", False), ("edit", None)]),
        ("copilot", "1.0.102", [("read", True), ("shell", False), ("edit", False), ("edit", True)]),
        ("gemini-cli", None, [("read", True), ("shell", None), ("edit", False), ("edit", True)]),
        (
            "codex-codemode",
            "0.177.4",
            [("shell", None), ("edit", False), ("edit", True), ("subagent", True), (None, True)],
        ),
    ],
)
def test_tools_have_a_common_kind_and_what_a_client_cannot_tell_is_unknown(
    lab, http, capture, version, tools
):
    replay(http, requests_of(capture))
    events = lab.events()
    assert [(e.kind, e.ok if e.ok is None else bool(e.ok)) for e in events if e.type == "tool_call"] == tools
    assert [e.ok for e in events if e.type == "task"] == [None]
    assert {e.client_version for e in events} == {version}
    if capture != "gemini-cli":
        assert {json.loads(e.attributes)["effort"] for e in events if e.type == "model_call"} <= {
            "medium",
            "high",
        }


def test_our_price_for_claude_code_is_its_own(lab, http):
    replay(http, requests := list(requests_of("claude-code")))
    dollars = re.findall(rb'"cost_usd",\s*"value":\s*\{\s*"doubleValue":\s*([\d.]+)', requests[0][1])
    assert lab.usage()["credits"] == pytest.approx(100 * sum(map(float, dollars)))


@pytest.mark.parametrize(
    ("capture", "message"),
    [("copilot", ExportTraceServiceRequest), ("claude-code", ExportLogsServiceRequest)],
)
def test_protobuf_and_json_give_the_same_events(lab, http, capture, message):
    path, body, headers = next(requests_of(capture))
    replay(http, [(path, body, headers)])
    before = lab.events()
    as_base64 = re.sub(
        rb'("(?:traceId|spanId|parentSpanId)":\s*")([0-9a-f]*)',
        lambda m: m[1] + base64.b64encode(bytes.fromhex(m[2].decode())),
        body,
    )
    binary = json_format.Parse(as_base64, message(), ignore_unknown_fields=True).SerializeToString()
    replay(http, [(path, gzip.compress(binary), PROTOBUF | {"Content-Encoding": "gzip"})])
    assert lab.events() == before


def test_the_real_opentelemetry_sdk_with_the_genai_conventions(lab, server):
    lab.define()
    provider = TracerProvider(resource=Resource({"service.name": "our-agent", "abplatform.user": "u"}))
    exporter = OTLPSpanExporter(
        f"{server.url}/v1/traces", headers=lab.bearer("client"), compression=Compression.Gzip
    )
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    span = provider.get_tracer("test").start_as_current_span
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.response.id": "r1"}
    chat |= {
        "gen_ai.usage.input_tokens": 4000,
        "gen_ai.usage.output_tokens": 100,
        "gen_ai.input.messages": "PROMPT-CANARY",
    }
    with span(
        "agent", attributes={"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 4000}
    ) as root:
        for variant, reason in (("control", "default"), ("new", "split")):
            flag = {
                "feature_flag.key": "test",
                "feature_flag.result.variant": variant,
                "feature_flag.result.reason": reason,
            }
            root.add_event("feature_flag.evaluation", flag)
        with span("framework", attributes=chat), span("library", attributes=chat):
            pass
        with span("failed", attributes={"gen_ai.operation.name": "chat", "error.type": "500"}):
            pass
        with span(
            "tool",
            attributes={
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "edit",
                "error.type": "x",
            },
        ):
            pass
    assert lab.units() == {"control": 0, "new": 1}
    rates = [lab.value(name) for name in ("credits_per_task", "model_error_rate", "edit_failure_rate")]
    assert rates == pytest.approx([1.1, 0.5, 1])
    assert not PRIVATE.search(lab.stored_bytes())


def test_errors_rejected_edits_surveys_and_commits(lab, http):
    sent = claude(
        {"event.name": "api_error", "model": "claude-sonnet-4-6", "error": "CANARY"},
        {"event.name": "tool_decision", "tool_name": "Edit", "decision": "reject", "source": "user_reject"},
        {"event.name": "tool_decision", "tool_name": "Edit", "decision": "reject", "source": "config"},
        {
            "event.name": "feedback_survey",
            "survey_type": "session",
            "event_type": "responded",
            "response": "fine",
        },
        {
            "event.name": "feedback_survey",
            "survey_type": "session",
            "event_type": "responded",
            "response": "dismissed",
        },
    )
    http.post("/v1/logs", json=sent)
    resource = sent["resourceLogs"][0]["resource"]
    for name, temporality, values in (("commit", 1, (1, 2)), ("pull_request", 2, (1, 3, 2))):
        for value in values * 2:
            point = {
                "startTimeUnixNano": "5",
                "timeUnixNano": str(instant(1 + value) * 1000),
                "asDouble": value,
            }
            metric = {
                "name": f"claude_code.{name}.count",
                "sum": {"aggregationTemporality": temporality, "dataPoints": [point]},
            }
            http.post(
                "/v1/metrics",
                json={"resourceMetrics": [{"resource": resource, "scopeMetrics": [{"metrics": [metric]}]}]},
            )
    totals = Counter()
    for event in lab.events():
        totals[event.name or (event.type, event.ok)] += event.value or 1
    assert totals == {
        ("model_call", False): 1,
        "edit_rejected": 1,
        "satisfaction": 0.5,
        "commit": 3,
        "pull_request": 3,
    }


def test_fields_that_we_keep_cannot_carry_content(lab, http):
    request = {
        "event.name": "api_request",
        "input_tokens": 5,
        "model": "C:/home/dev/m.gguf",
        "effort": "a CANARY b",
    }
    tool = {"event.name": "tool_result", "tool_name": "mcp__CANARY__x", "prompt.id": "/home/dev"}
    http.post(
        "/v1/logs",
        json=claude(request, tool, **{"abplatform.user": "dev@example.com", "session.id": "/home/dev/x"}),
    )
    assert [event.user[:5] for event in lab.events()] == ["anon-", "anon-"]
    assert not PRIVATE.search(lab.stored_bytes())


def test_a_tool_that_only_fetches_a_background_result_is_marked(lab, http):
    tools = ({"event.name": "tool_result", "tool_name": name} for name in ("TaskOutput", "Read"))
    http.post("/v1/logs", json=claude(*tools, **{"abplatform.user": "u"}))
    assert [event.attributes for event in lab.events()] == ['{"background": "true"}', None]


@pytest.mark.parametrize("capture", ["claude-code", "codex", "copilot", "gemini-cli"])
def test_a_real_agents_telemetry_is_traced_to_its_tools(lab, http, capture):
    replay(http, requests_of(capture))
    report = stored_report(lab.database)
    assert report.credits == pytest.approx(lab.usage()["credits"])
    assert report.parts["tool_results"].credits > 0


def test_telemetry_with_no_user_is_a_partial_success_that_the_status_page_explains(lab, http):
    sent = logs(
        {"service.name": "codex_exec"},
        *[{"event.name": "codex.user_prompt", "user.email": "dev@example.com"}] * 2,
    )
    assert http.post("/v1/logs", json=sent).json()["partialSuccess"]["rejectedLogRecords"] == "2"
    binary = json_format.ParseDict(sent, ExportLogsServiceRequest()).SerializeToString()
    answer = ExportLogsServiceResponse.FromString(
        http.post("/v1/logs", content=binary, headers=PROTOBUF).content
    )
    assert "names no user" in answer.partial_success.error_message
    status = http.get("/status", headers=lab.bearer("viewer")).text
    assert "4 events were rejected, because the telemetry has no user id" in status
    assert "abplatform.user" in status
    assert not PRIVATE.search(lab.stored_bytes())


def test_a_launchers_session_and_run_place_the_exposure(lab, http):
    lab.define(unit="session", primary="credits_per_session", variants="[control, 'two words']")
    resource = {
        "abplatform.session": "minted",
        "abplatform.variant.test": "two%20words",
        "abplatform.run.test": "1",
    }
    http.post("/v1/logs", json=claude({"event.name": "plugin_loaded"}, **resource))
    assert lab.units()["two words"] == 0
    http.post(
        "/v1/logs",
        json=claude({"event.name": "api_request", "model": "gpt-4o", "input_tokens": 4000}, **resource),
    )
    assert ([event.session for event in lab.events()], lab.value("credits_per_session", "two words")) == (
        ["minted"],
        1,
    )


def test_answers_follow_the_specification(lab, http):
    for path in ("/v1/logs", "/v1/traces", "/v1/metrics"):
        replay(
            http,
            [
                (path, b"{}", JSON),
                (path, b"", PROTOBUF),
                (path, b'{"future": 1}', {"Content-Type": "application/json; charset=utf-8"}),
            ],
        )
    for body, headers, status in [
        (b"{", JSON, 400),
        (b"[]", JSON, 400),
        (b'{"resourceLogs": "CANARY"}', JSON, 400),
        (b'{"resourceLogs": [{"scopeLogs": [{"logRecords": [{"timeUnixNano": "CANARY"}]}]}]}', JSON, 400),
        (b"{}", {"Content-Type": "text/plain"}, 415),
        (gzip.compress(b" " * 17_000_000), JSON | {"Content-Encoding": "gzip"}, 413),
        (b"{}", JSON | {"Authorization": "Bearer nope"}, 401),
        (b"{}", JSON | lab.bearer("flags"), 403),
    ]:
        answer = http.post("/v1/logs", content=body, headers=headers)
        assert (answer.status_code, set(answer.json()), "CANARY" in answer.text) == (
            status,
            {"code", "message"},
            False,
        )
    answer = http.post("/v1/logs", content=b"\xff\xff", headers=PROTOBUF)
    assert (answer.status_code, answer.headers["content-type"]) == (400, "application/x-protobuf")
    assert "not an OTLP export request" in Status.FromString(answer.content).message


def test_a_database_that_cannot_be_written_gets_a_code_that_clients_retry(lab, http):
    with lab.database.write() as connection:
        connection.exec_driver_sql("ALTER TABLE events RENAME TO away")
    answer = http.post("/v1/logs", json=claude({"event.name": "user_prompt"}))
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "5")


def test_a_harness_named_like_an_agent_counts_each_response_once_whatever_its_times(lab, http):
    chat = {"gen_ai.operation.name": "chat", "gen_ai.response.id": "r", "gen_ai.usage.input_tokens": 5}
    end = str(instant(1) * 1000)
    spans = [
        {
            "traceId": "aa",
            "spanId": "01",
            "endTimeUnixNano": end,
            "attributes": attributes(chat | {"gen_ai.conversation.id": "c"}),
        },
        {"traceId": "aa", "spanId": "02", "endTimeUnixNano": end, "attributes": attributes(chat)},
        {
            "traceId": "bb",
            "startTimeUnixNano": "1",
            "endTimeUnixNano": "9" * 400,
            "attributes": attributes(chat),
        },
    ]
    resource = {"attributes": attributes({"service.name": "codex-reviewer", "abplatform.user": "u"})}
    answer = http.post(
        "/v1/traces", json={"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}
    )
    assert (answer.json()["partialSuccess"]["rejectedSpans"], [event.session for event in lab.events()]) == (
        "1",
        ["c"],
    )


def test_codex_calls_are_priced_at_the_tier_that_it_asked_for(lab, http):
    usage = {"event.name": "codex.sse_event", "event.kind": "response.completed", "model": "gpt-5.5"}
    usage |= {"input_token_count": "100000", "output_token_count": "2000", "conversation.id": "c"}
    resource = {"service.name": "codex_exec", "abplatform.user": "u"}
    http.post("/v1/logs", json=logs(resource, usage, usage | {"service_tier": "priority"}))
    assert lab.usage()["credits"] == pytest.approx(56 + 140)
