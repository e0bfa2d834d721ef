"""One call, in the words of each library."""

import json

import pytest
from reporters import log, pairs
from support import shared
from traces import Receiver, calls, genai, span, types

SONNET = "claude-sonnet-4-6"
OPENINFERENCE = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-5"}
OPENINFERENCE |= {"llm.token_count.prompt": 100_000, "llm.token_count.completion": 1000}
VERCEL = {"ai.operationId": "ai.generateText.doGenerate", "ai.model.id": SONNET}
VERCEL |= {"ai.model.provider": "anthropic.messages", "ai.usage.promptTokens": 60_000}
VERCEL |= {"ai.usage.completionTokens": 1000}
ANTHROPIC_USAGE = {"input_tokens": 60_000, "output_tokens": 1000, "cache_read_input_tokens": 50_000}


def chat(**others):
    """13.5 credits as it stands."""
    return genai("chat", 100_000, 1000, **others)


@pytest.fixture
def receiver(lab):
    return Receiver(lab)


@pytest.mark.parametrize(
    ("attributes", "credits"),
    [
        (OPENINFERENCE | {"llm.token_count.prompt_details.cache_read": 80_000}, 4.5),
        (OPENINFERENCE | {"llm.cost.total": 0.07, "llm.cost.prompt": 0.05}, 7),
        (OPENINFERENCE | {"llm.cost.prompt": 0.05, "llm.cost.completion": 0.01}, 6),
        (
            {"llm.request.type": "chat", "gen_ai.request.model": "gpt-5", "llm.usage.total_tokens": 101_000}
            | {"gen_ai.usage.prompt_tokens": 100_000, "gen_ai.usage.completion_tokens": 1000}
            | {"gen_ai.usage.cache_read_input_tokens": 80_000},
            4.5,
        ),
        (chat(gen_ai__usage__details__cache_read_tokens=80_000, operation__cost=9.0), 4.5),
        (chat(gen_ai__usage__cost=0.02), 2),
        (chat(gen_ai__usage__cost=0.0), 13.5),
        (chat(gen_ai__cost__total_cost=0.03, gen_ai__cost__margin_percent=0.1), 3),
        (chat(copilot_chat__copilot_usage_nano_aiu=28_350_000_000), 28.35),
        (chat(copilot_chat__copilot_usage_nano_aiu=0), 0),
        (chat(openai__response__service_tier="flex"), 6.75),
        (chat(gen_ai__request__max_tokens=5, app__prompt_tokens=100_000, gen_ai__usage__new_tokens=0), 13.5),
        # The output of these leaves out reasoning.
        (chat(gen_ai__usage__reasoning_tokens=500, gen_ai__usage__total_tokens=101_500), 14),
        (chat(gen_ai__usage__details__thoughts_tokens=2000), 15.5),
        # The input of these leaves out the cache.
        (
            genai("chat", 4, 100, SONNET, gen_ai__usage__cache_read__input_tokens=50_000)
            | {"gen_ai.usage.cache_creation.input_tokens": 4000},
            3.1512,
        ),
        (
            genai("chat", 60_000, 1000, SONNET, gen_ai__usage__cache_read_input_tokens=50_000)
            | {"gen_ai.usage.total_tokens": 111_000},
            21,
        ),
        (
            VERCEL | {"ai.response.providerMetadata": json.dumps({"anthropic": {"usage": ANTHROPIC_USAGE}})},
            21,
        ),
        (VERCEL | {"ai.response.providerMetadata": '{"anthropic": {"cacheReadInputTokens": 50000}}'}, 21),
        (VERCEL | {"ai.response.providerMetadata": "[1"}, 19.5),
        (genai("embeddings", 1_000_000, model="text-embedding-3-small", gen_ai__system="openai"), 2),
        (genai("invoke_agent", 100_000, 1000), 13.5),
    ],
)
def test_a_call_has_its_right_cost(lab, receiver, attributes, credits):
    assert receiver.post(span(1, 0, 0, 1, attributes)) is None
    usage = lab.usage()
    assert (usage["model_calls"], usage["unpriced_calls"]) == (1, 0)
    assert usage["credits"] == pytest.approx(credits)


@pytest.mark.parametrize(
    ("name", "model_calls", "credits"),
    [
        ("openllmetry", 1, 4.5),
        ("openinference", 1, 4.5),
        ("vercel-ai", 1, 3.5),
        ("pydantic-ai", 1, 4.5),
        ("vscode-credits", 2, 28.35),
        ("exclusive-input", 1, 3.1512),
    ],
)
def test_the_collected_cases(lab, receiver, name, model_calls, credits):
    request = json.loads(shared(f"cases/otlp-{name}.json").read_text())
    assert receiver.http.post("/v1/traces", json=request).json() == {}
    assert (lab.usage()["model_calls"], lab.usage()["credits"]) == (model_calls, pytest.approx(credits))


def test_one_call_that_leaves_out_the_cache_shows_that_the_others_do(lab, receiver):
    cache = {"gen_ai.usage.cache_read.input_tokens": 5000}
    receiver.post(span(1, 9, 0, 1, genai("chat", 6000, 1) | cache))
    receiver.post(span(2, 9, 1, 2, genai("chat", 4, 2) | cache))
    assert calls(lab) == [(5004, 2), (11_000, 1)]


@pytest.mark.parametrize(
    ("others", "named"),
    [
        ({"gen_ai.usage.video_seconds": 4}, "gen_ai.usage.video_seconds"),
        ({"llm.token_count.prompt_details.hologram": 4}, "hologram"),
        ({"gen_ai.usage.audio_duration_ms": 4}, "audio_duration_ms"),
        ({"langfuse.observation.usage_details": '{"input": 7}'}, "usage_details"),
        ({"app.cost": 0.4}, "app.cost"),
        ({"app.cost": "$0.40"}, "app.cost"),
        ({"advisorTokens": 7}, "advisorTokens"),
        ({"gen_ai.usage.cost": 0.4, "gen_ai.usage.currency": "EUR"}, "cost_in_another_currency"),
        ({"gen_ai.usage.total_tokens": 200_000}, "tokens_beyond_input_and_output"),
        ({"gen_ai.usage.cache_read.input_tokens": -3}, "cache_read.input_tokens"),
    ],
)
def test_what_is_not_understood_of_a_call_makes_it_unpriced(lab, receiver, others, named):
    receiver.post(span(1, 0, 0, 1, chat() | others))
    status = receiver.status()
    assert (lab.usage()["unpriced_calls"], named in status, "with the key app." in status) == (
        1,
        True,
        True,
    )


def test_a_price_of_nothing_settles_an_amount_that_is_free(lab, receiver):
    receiver.post(span(1, 0, 0, 1, chat(app__historyTokens=7)))
    lab.write("prices.yaml", "gpt-5: {per_thousand: {app.historyTokens: 0}}")
    assert (lab.usage()["unpriced_calls"], lab.apply().errors) == (1, [])
    assert lab.usage()["credits"] == pytest.approx(13.5)


def test_money_outside_any_call_is_rejected_with_the_key_that_sent_it(lab, receiver):
    odd = span(1, 0, 0, 1, {"app.tokens": 500, "app.CANARY text cost": "CANARY"}, name="CANARY")
    assert "not counted: app.tokens." in receiver.post(odd, span(2, 1, 0, 1, {"http.status_code": 200}))
    assert "not counted: app.cost." in Receiver(lab, "other").post(span(3, 0, 0, 1, {"app.cost": 2}))
    status = receiver.status()
    assert "2 events were rejected, because the cost or tokens were not understood" in status
    assert ("with the key app (1)" in status, "with the key other (1)" in status) == (True, True)
    assert (lab.events(), b"CANARY" in lab.stored_bytes()) == ([], False)


def post_logs(receiver, service, *records):
    resource = {"attributes": pairs({"service.name": service, "abplatform.user": "ana"})}
    request = {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]}
    return receiver.http.post("/v1/logs", json=request).json().get("partialSuccess", {}).get("errorMessage")


def test_a_log_of_a_call_counts_unless_a_span_repeats_it_or_it_has_no_trace(lab, receiver):
    sent = span(1, 0, 0, 1, genai("chat", 100, 10))
    (own,) = sent["spans"]
    details = log("gen_ai.client.inference.operation.details", 0, **genai("chat", 100, 10))
    assert "A log from app has cost or tokens" in post_logs(receiver, "app", details)
    assert post_logs(receiver, "copilot-chat", details) is None
    details |= {"traceId": own["traceId"], "spanId": own["spanId"], "timeUnixNano": own["endTimeUnixNano"]}
    assert (post_logs(receiver, "app", details), calls(lab)) == (None, [(100, 10)])
    receiver.post(sent)
    assert [event.duration_ms for event in lab.events()] == [1000]


def test_a_stock_agents_new_usage_is_not_passed_over(lab, receiver):
    usage = {"model": SONNET, "input_tokens": 10, "output_tokens": 5, "thinking_tokens": 2}
    sent = [log("api_request", 0, **usage), log("api_request", 1, **usage, advisor_tokens=70)]
    sent += [log("compaction", 2, pre_tokens=900), log("subagent_completed", 3, total_tokens=15)]
    assert (post_logs(receiver, "claude-code", *sent), lab.usage()["unpriced_calls"]) == (None, 1)
    assert "cost_usd" in post_logs(receiver, "claude-code", log("voice_request", 4, cost_usd=0.2))


def test_codex_failures_are_failed_calls_and_count_once(lab, receiver):
    def stream(seconds, kind, name="codex.sse_event"):
        return log(name, seconds, event__kind=kind, error__message="CANARY", conversation__id="c")

    request = log("codex.websocket_request", 2, success="false", conversation__id="c")
    sent = [
        stream(0, "response.failed"),
        stream(0.001, "response.completed"),
        stream(1, "response.completed"),
    ]
    sent += [request, log("codex.websocket_request", 3, success="true"), log("codex.sse_event", 4)]
    post_logs(receiver, "codex_exec", *sent, stream(5, "response.failed", "codex.websocket_event"))
    assert [(event.type, event.ok) for event in lab.events()] == [("model_call", False)] * 4


def test_copilot_in_vs_code_gives_one_response_id_to_the_calls_of_a_prompt(lab, receiver):
    same = {"gen_ai.response.id": "r", "gen_ai.conversation.id": "r", "copilot_chat.chat_session_id": "s"}
    edit = genai("execute_tool", gen_ai__tool__name="replace_string_in_file")
    sent = [span(n, 9, n, n + 1, genai("chat", 100, 10) | same) for n in (1, 2)]
    receiver.post(*sent, span(3, 9, 3, 4, edit), service__name="copilot-chat", session__id="window")
    assert types(lab) == {"model_call": 2, "tool_call": 1}
    assert {(event.session, event.kind) for event in lab.events() if event.model} == {("s", None)}
    assert "edit" in {event.kind for event in lab.events()}
