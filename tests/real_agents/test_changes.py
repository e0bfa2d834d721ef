"""The knobs that `abplatform new --change` sets must show in the requests of the real agents."""

import pytest
from real_agents import mock_model
from real_agents.test_profiles import define, only, sent  # noqa: F401

from abplatform.analysis.planning.changes import SMALL_MODELS, variants_for


@pytest.fixture
def change(laptop, define):  # noqa: F811
    return lambda name, to=None: define(variants_for(name, laptop.agent.name, to).value)


@only("claude")
def test_the_cache_lasts_an_hour(laptop, change):
    change("longer-cache")
    assert ['"ttl": "1h"' in sent(laptop, arm) for arm in ("control", "new")] == [False, True]


def test_the_agent_is_told_not_to_poll(laptop, change):
    change("batch-background")
    assert ["longest timeout that" in sent(laptop, arm) for arm in ("control", "new")] == [False, True]


@only("claude", "codex")
def test_only_sub_agents_get_the_cheaper_model(laptop, change):
    small = SMALL_MODELS[laptop.agent.name]
    change("cheaper-subagents", small)
    laptop.headless(laptop.delegate(), laptop.agent.shell("sleep 2"), launcher=True)
    of_subagent = {call.model for call in laptop.model.calls if call.script == 0}
    assert of_subagent == {small}
    assert small not in {call.model for call in laptop.model.calls if call.role == "main"}


@only("claude", "codex")
@pytest.mark.parametrize(("context", "compacts"), [(90_000, False), (103_000, True)])
def test_it_compacts_at_the_given_size(laptop, change, monkeypatch, context, compacts):
    change("earlier-compaction", "100000")
    usual = mock_model.Call
    monkeypatch.setattr(mock_model, "Call", lambda **fields: usual(**fields | {"input_tokens": context}))
    laptop.headless(laptop.agent.read("calc.py"), laptop.agent.read("test.sh"), launcher=True)
    assert ("compaction" in [call.role for call in laptop.model.calls]) == compacts
