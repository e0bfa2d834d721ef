"""What a variant may set at the gateway, and how each API spells it."""

import json
import re

import pytest
from support import ROOT

from abplatform.client.gateway.bodies import Body
from abplatform.client.gateway.changes import changed_fields, part_of, read_change

THINKING = {"max_tokens": 32_000, "thinking": {"type": "adaptive"}}


@pytest.mark.parametrize(
    ("part", "error"),
    [
        *(
            ({name: "x"}, f'unknown setting "{name}"')
            for name in ("api_base", "api_key", "headers", "system")
        ),
        ({"model": "https://elsewhere.example/v1"}, "model must be the name of one of the proxy's models"),
        ({"model": None}, "model must be"),
        ({"max_tokens": "many"}, "max_tokens must be a number of tokens"),
        ({"for_models": []}, "for_models must list the models"),
    ],
)
def test_a_file_with_any_other_setting_is_refused(lab, part, error):
    variants = {"control": None, "new": {"value": {"gateway": {"for_models": ["a"]} | part}}}
    found = lab.errors_of(variants=json.dumps(variants))
    assert error in found and "test.yaml:2" in found


@pytest.mark.parametrize(
    ("api", "body", "settings", "changed"),
    [
        ("responses", {"reasoning": {"summary": "a"}}, {"effort": "low"}, {"reasoning": {"summary": "a", "effort": "low"}}),
        ("chat", {}, {"effort": "low", "max_tokens": 9}, {"reasoning_effort": "low", "max_completion_tokens": 9}),
        ("chat", {"max_tokens": 99_000}, {"model": "b"}, {"model": "b", "max_tokens": 64_000}),
        ("gemini", {}, {"temperature": 0, "max_tokens": 9}, {"generationConfig": {"temperature": 0, "maxOutputTokens": 9}}),
        ("messages", THINKING, {"thinking_budget": 2000}, {"thinking": {"type": "enabled", "budget_tokens": 2000}}),
        ("messages", THINKING, {"thinking_budget": 50_000}, {"thinking": {"type": "enabled", "budget_tokens": 31_999}}),
        ("messages", THINKING, {"max_tokens": 5000}, {"max_tokens": 5000}),
        ("messages", THINKING, {"max_tokens": 500, "thinking_budget": 2000}, {"max_tokens": 1025, "thinking": {"type": "enabled", "budget_tokens": 1024}}),
        ("messages", {"max_tokens": 32_000}, {"thinking_budget": 2000}, {}),
    ],
)  # fmt: skip
def test_settings_take_each_apis_spelling_and_stay_within_its_limits(api, body, settings, changed):
    before = json.dumps(body)
    assert changed_fields(Body(api, body), settings, 64_000) == changed
    assert json.dumps(body) == before


@pytest.mark.parametrize(
    ("api", "turn", "is_signed"),
    [
        ("responses", {"type": "reasoning", "encrypted_content": "gAAA"}, True),
        ("responses", {"type": "function_call", "call_id": "c", "name": "shell"}, False),
        ("chat", {"role": "assistant", "thinking_blocks": [{"signature": "c2ln"}]}, True),
        ("chat", {"role": "assistant", "tool_calls": [{"id": "call__thought__c2ln"}]}, True),
        ("messages", {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}]}, True),
        ("gemini", {"role": "model", "parts": [{"thoughtSignature": "c2ln"}]}, True),
        ("gemini", {"role": "model", "parts": [{"thoughtSignature": "skip_thought_signature_validator"}]}, False),
    ],
)  # fmt: skip
def test_signed_reasoning_is_recognised_in_each_api(api, turn, is_signed):
    body = Body(api, dict.fromkeys(("input", "messages", "contents"), (turn,)))
    assert (body.is_under_way, body.is_signed) == (True, is_signed)


def test_the_guides_experiment_applies(lab):
    blocks = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/gateway.md").read_text())
    lab.write("cheaper-model.yaml", blocks[1])
    assert lab.apply().errors == []
    assert read_change(part_of(lab.run("cheaper-model").values["haiku"])).is_for("claude-sonnet-4-6")
