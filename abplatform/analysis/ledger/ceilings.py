"""The most that each ready change could have saved for one client, with what that assumes."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from abplatform.analysis.planning.changes import SMALL_MODELS
from abplatform.analysis.wording import dollars
from abplatform.events import Event
from abplatform.ledger import causes, what_ifs
from abplatform.ledger.causes import Amount, Sums, added, credits_of
from abplatform.telemetry.pricing import PriceBook
from abplatform.telemetry.pricing.rates import Rates, charges
from abplatform.text import PLAIN_VALUE

_FAMILIES = {"claude": "claude", "gpt": "codex"}  # a word in a model's name, and its maker's agent


class Usage(NamedTuple):
    """Of one stock agent, or of all other clients."""

    agent: str | None
    by_model: Mapping[str, Sums]
    book: PriceBook
    time: int  # whose prices compare two models

    @property
    def total(self) -> Sums:
        return added(*self.by_model.values())


class Ceiling(NamedTuple):
    credits: float
    assumption: str  # or, where nothing is saved, why not
    to: str | None = None  # what the change is set to


def longer_cache(usage: Usage) -> Ceiling:
    kept, dearer = (credits_of(usage.total, *each) for each in (what_ifs.CACHE_KEPT, what_ifs.DEARER_WRITES))
    if not (kept or dearer):
        return Ceiling(0, "It lasts an hour already, or your models have no price for such a cache.")
    if kept <= dearer:
        return Ceiling(kept - dearer, _loss(kept, dearer, "its dearer writes"))
    assumption = (
        "This assumes that the cache outlasts every pause of up to an hour, and is warm when a conversation "
        "starts. Its dearer writes are taken off."
    )
    return Ceiling(kept - dearer, assumption)


def compress_output(usage: Usage) -> Ceiling:
    if not (credits := credits_of(usage.total, *what_ifs.NOISY_OUTPUT)):
        return Ceiling(0, "No tool call says that it ran an install, a build, a test, a linter or a search.")
    assumption = "This assumes that commands which install, build, test, lint or search print nothing at all."
    return Ceiling(credits, assumption)


def smaller_context(usage: Usage) -> Ceiling:
    total = usage.total
    half = total.get(what_ifs.HALF_THE_START, Amount())
    threads = sum(total.get(each, Amount()).amount for each in (causes.MAIN_THREADS, causes.SUBAGENT_THREADS))
    if not (half.credits and threads):
        return Ceiling(0, "No call could be placed in a conversation.")
    average = round(half.amount / threads, -2)
    yours = " Only instructions and added tools are yours to cut." * bool(usage.agent)
    now = f"It averages {average:,.0f} tokens, and sub-agents and rebuilt caches pay for it too."
    return Ceiling(half.credits, now + yours)


def earlier_compaction(usage: Usage) -> Ceiling:
    def at(size: int) -> Ceiling:
        cost = total[what_ifs.compacting_at(size)].credits
        # Today's compactions would have less to read, or would not be needed.
        saved = credits_of(total, *what_ifs.left_out_at(size)) + credits_of(total, causes.COMPACTION, "calls")
        assumption = (
            f"This assumes that the agent compacts at {size:,} tokens, keeps {what_ifs.KEPT_TOKENS:,} "
            "beside its starting context, and misses nothing. The added compactions are taken off."
        )
        words = assumption if saved > cost else _loss(saved, cost, "the added compactions")
        return Ceiling(saved - cost, words, str(size))

    total, least = usage.total, min(what_ifs.COMPACTION_SIZES)
    sizes = [size for size in what_ifs.COMPACTION_SIZES if what_ifs.compacting_at(size) in total]
    unneeded = Ceiling(0, f"No conversation went on beyond {least:,} tokens.")
    return max(map(at, sizes), key=lambda each: each.credits, default=unneeded)


def batch_background(usage: Usage) -> Ceiling:
    if not (credits := credits_of(usage.total, *what_ifs.BATCHED)):
        return Ceiling(0, "No call is known to have done nothing but fetch a background result.")
    assumption = "This assumes that no call only fetches a background result, or only replies between two."
    return Ceiling(credits, assumption)


def cheaper_subagents(usage: Usage) -> Ceiling:
    def on(model: str) -> Ceiling:
        saved = sum(_saved_on(model, name, sums, usage) for name, sums in usage.by_model.items())
        return Ceiling(saved, f"This assumes that {model} does the same work with as many tokens.", model)

    ran = credits_of(usage.total, causes.SUBAGENTS)
    nothing = Ceiling(0, "No cheaper model is known." if ran else "No sub-agent is known to have run.")
    return max([nothing, *map(on, sorted(set(_smaller_models(usage))))], key=lambda each: each.credits)


def _loss(saved: float, cost: float, costly: str) -> str:
    return f"It would be a loss: it saves at most {dollars(saved)}, and {costly} cost {dollars(cost)}."


def _smaller_models(usage: Usage) -> Iterator[str]:
    """The maker's small model. A team's own harness can also take any that it already converses with."""
    for model, sums in usage.by_model.items():
        for word, agent in _FAMILIES.items():
            has_another_maker = usage.agent in SMALL_MODELS and usage.agent != agent
            if word in model.lower() and what_ifs.SUBAGENT_CALLS in sums and not has_another_maker:
                yield SMALL_MODELS[agent]
        converses = credits_of(sums, causes.OUTPUT, "carried") or what_ifs.SUBAGENT_CALLS in sums
        if usage.agent is None and converses and PLAIN_VALUE.fullmatch(model):
            yield model


def _saved_on(other: str, model: str, sums: Sums, usage: Usage) -> float:
    """By the ratio of the two prices, since the bill may be one that the client reported."""
    if not (calls := sums.get(what_ifs.SUBAGENT_CALLS, Amount()).amount):
        return 0
    tokens = [sums.get(cause, Amount()).amount / calls for cause in what_ifs.SUBAGENT_TOKENS.values()]
    average = Event("", "", usage.time, "model_call", input_tokens=max(round(tokens[0]), 1))
    old, new = (usage.book.rates(average._replace(model=each)) for each in (model, other))
    if not (isinstance(old, Rates) and isinstance(new, Rates) and (price := charges(old, *tokens)[0])):
        return 0
    return float(credits_of(sums, causes.SUBAGENTS) * (1 - charges(new, *tokens)[0] / price))


CEILINGS: dict[str, Callable[[Usage], Ceiling]] = {
    "longer-cache": longer_cache,
    "compress-output": compress_output,
    "smaller-context": smaller_context,
    "earlier-compaction": earlier_compaction,
    "batch-background": batch_background,
    "cheaper-subagents": cheaper_subagents,
}
