"""One simulated session call by call, with an agent that has the example experiments' changes built in.

The sizes of contexts, the pauses and compaction follow public Claude Code transcripts. The rest is made up.
"""

import math
from collections.abc import Container, Mapping
from random import Random

from abplatform import clock
from abplatform.events import COMPACTION
from abplatform.simulation.agent import LARGE_MODEL, SMALL_MODEL, SentEvent
from abplatform.simulation.team import Session
from abplatform.simulation.threads import Thread
from abplatform.simulation.tools import (
    BUILD,
    EDIT,
    JOB_NEWS,
    READ_JOB,
    SEARCH,
    SHARES,
    SUBAGENT,
    TOOLS,
    VIEW,
    Tool,
)

MODEL, NUMBERS, BATCH = "cheaper-model", "view-line-numbers", "batch-background-results"
PROMPT, COMPRESS, FEWER_TOOLS = "short-subagent-prompt", "compress-output", "fewer-mcp-tools"

STARTING_TOKENS = {"payments": 27_000, "platform": 42_000, "mobile": 28_000, "data": 33_000}  # by team
SUBAGENT_STARTING_TOKENS, COMPACTS_AT, SUMMARY_TOKENS = 24_000, 155_000, 4000
SHARED_TOKENS = 17_000  # the system prompt and the tools, from which these cuts are made
TOKENS_CUT_FROM_START = {PROMPT: 1300, FEWER_TOOLS: 2400}
NUMBERS_SHARE, NOISE_SHARE, EAGER_TOKENS = 0.15, 0.7, 200
FETCH_OUTPUT_TOKENS = 60


class _Conversation:
    def __init__(self, session: Session, variants: Mapping[str, str], reporting: Container[str]) -> None:
        self.session, self.variants, self.reporting = session, variants, reporting
        # What a variant draws has a stream of its own, so that the work is the same under every variant.
        self.work, self.reaction = Random(session.seed), Random(session.seed + 1)
        self.team = Random(session.user).choice(list(STARTING_TOKENS))
        self.model = SMALL_MODEL if self.has(MODEL) else LARGE_MODEL
        self.now, self.task_id, self.subagents = session.starts_at, "", 0
        self.events: list[SentEvent] = []

    def has(self, experiment: str) -> bool:
        return self.variants.get(experiment, "control") != "control"

    def run(self) -> None:
        cut = sum(tokens for key, tokens in TOKENS_CUT_FROM_START.items() if self.has(key))
        main = Thread(self.session.id, STARTING_TOKENS[self.team] - cut, SHARED_TOKENS - cut)
        main.cached_tokens = main.shared_tokens if self.work.random() < 0.45 else 0
        for number in range(max(1, int(2.6 * self.session.size**0.45 + self.work.random()))):
            self.task_id = f"{self.session.id}t{number}"
            for key, tokens in TOKENS_CUT_FROM_START.items() if number == 0 else ():
                self.saving(main, key, tokens, "every_call")
            self.task(main)
            self.wait(min(_around(self.work, 70, 1.9), 2 * 3600))

    def task(self, main: Thread) -> None:
        began, work = self.now, self.work
        main.added_tokens += round(_around(work, 60, 1))
        self.steps(main, 4.2)
        if work.random() < 0.07:
            self.delegate(main, work.choice((2, 2, 3)))
        if work.random() < 0.12 and self.session.surface != "code-review":
            self.two_jobs(main)
        self.call(main, work)
        self.emit("task", main, ok=work.random() < 0.85, duration_ms=self.milliseconds_since(began))

    def steps(self, thread: Thread, median: float) -> None:
        last = None
        for tool in self.work.choices(TOOLS, SHARES, k=math.ceil(_around(self.work, median, 0.55))):
            self.call(thread, self.work)
            if last and self.work.random() < 0.06:
                self.use(thread, *last, repeat=True)
            else:
                tokens = min(round(_around(self.work, tool.median_tokens, 1)), 25_000)
                self.use(thread, tool, tokens)
                last = None if tool is EDIT else (tool, tokens)
            if self.has(MODEL) and self.reaction.random() < 0.1:  # the small model looks around more
                self.look(thread, SEARCH)

    def call(self, thread: Thread, random: Random, output_tokens: int | None = None) -> None:
        if thread.tokens > COMPACTS_AT:
            self.wait(40)
            summary = thread.send(self.now, SUMMARY_TOKENS)
            self.emit("model_call", thread, model=self.model, name=COMPACTION, **summary)
            self.emit("signal", thread, name=COMPACTION, value=1)
            thread.added_tokens = 3 * SUMMARY_TOKENS  # with the files that it reads again
            thread.lose_the_cache()
        if random.random() < 0.006:
            thread.lose_the_cache()
        began, output_tokens = self.now, output_tokens or math.ceil(_around(random, 180, 1))
        self.wait(2 + output_tokens / (80 if self.has(MODEL) else 55))
        counts = thread.send(self.now, output_tokens)
        self.emit(
            "model_call", thread, model=self.model, duration_ms=self.milliseconds_since(began), **counts
        )

    def use(self, thread: Thread, tool: Tool, tokens: int, *, repeat: bool = False) -> None:
        """A tool's result, as the variants leave it."""
        cuts = {(NUMBERS, "no-numbers"): round(tokens * NUMBERS_SHARE)} if tool is VIEW else {}
        if tool.is_noisy and tokens > EAGER_TOKENS:
            cuts[COMPRESS, "selective"] = round(tokens * NOISE_SHARE)
        if tool.kind == "shell" and tokens > 1.5 * EAGER_TOKENS:
            cuts[COMPRESS, "over-eager"] = tokens - EAGER_TOKENS
        made = {variant: cut for (key, variant), cut in cuts.items() if self.variants.get(key) == variant}
        self.result(thread, tool, tokens - sum(made.values()), repeat=repeat)
        for (key, variant), cut in cuts.items():
            if not self.has(key) or variant in made:
                self.saving(thread, key, cut, "from_here", variant=variant)
        if "over-eager" in made and not repeat and self.reaction.random() < 0.85:
            self.go_back_for(thread, tool, tokens)

    def go_back_for(self, thread: Thread, tool: Tool, tokens: int) -> None:
        """What it came for was cut out: it tries again, hunts, and opens the original."""
        self.call(thread, self.reaction)
        self.use(thread, tool, tokens, repeat=True)
        for _ in range(self.reaction.randint(1, 3)):
            self.look(thread, SEARCH)
        self.call(thread, self.reaction)
        self.result(thread, VIEW, tokens)
        self.emit("signal", thread, name="output_reopened", value=1)

    def look(self, thread: Thread, tool: Tool) -> None:
        self.call(thread, self.reaction)
        self.result(thread, tool, round(_around(self.reaction, tool.median_tokens, 1)))

    def result(self, thread: Thread, tool: Tool, tokens: int, *, repeat: bool = False) -> None:
        began = self.now
        self.wait(_around(self.reaction, tool.median_seconds, 0.5))
        self.tool_call(thread, tool, tokens, began, {"repeat": True} if repeat else {})
        if repeat:
            name = "command_rerun" if tool.kind == "shell" else "exploration_repeated"
            self.emit("signal", thread, name=name, value=1)

    def tool_call(
        self, thread: Thread, tool: Tool, tokens: int, began: int, attributes: Mapping[str, object] = {}
    ) -> None:
        thread.added_tokens += tokens
        self.emit(
            "tool_call",
            thread,
            name=tool.name,
            kind=tool.kind,
            ok=self.reaction.random() > (0.08 if tool.kind in ("edit", "shell") else 0),
            duration_ms=self.milliseconds_since(began),
            result_tokens=tokens,
            attributes={"team": self.team, **tool.attributes, **attributes},
        )

    def delegate(self, main: Thread, count: int) -> None:
        """The careless prompt no longer says to start sub-agents together."""
        is_in_turn = self.has(PROMPT) and self.reaction.random() < 0.6
        self.call(main, self.work)
        began, ends = self.now, []
        for number in range(count):
            if is_in_turn and number:
                self.call(main, self.reaction)
                began = self.now
            self.now, self.subagents = began, self.subagents + 1
            thread = Thread(
                f"{main.id}/{self.subagents}", SUBAGENT_STARTING_TOKENS, SHARED_TOKENS, SHARED_TOKENS
            )
            self.steps(thread, 4.2)
            self.call(thread, self.work)
            self.tool_call(main, SUBAGENT, round(_around(self.work, SUBAGENT.median_tokens, 0.5)), began)
            ends.append(self.now)
        self.now = max(ends)

    def two_jobs(self, main: Thread) -> None:
        """Control spends two calls on each job, where a batch takes one call for both."""
        self.call(main, self.work)
        for _ in range(2):
            self.tool_call(main, BUILD, 20, self.now)
        self.wait(_around(self.work, 25, 0.5))
        for is_fetch in (True, False, True):
            self.saving(main, BATCH, main.tokens, "one_call", output_tokens=FETCH_OUTPUT_TOKENS)
            if not self.has(BATCH):
                self.call(main, self.reaction, FETCH_OUTPUT_TOKENS)
            self.saving(main, BATCH, FETCH_OUTPUT_TOKENS, "from_here")
            if is_fetch and self.has(BATCH):
                self.result(main, JOB_NEWS, JOB_NEWS.median_tokens)
            elif is_fetch:
                self.result(main, READ_JOB, READ_JOB.median_tokens)

    def saving(self, thread: Thread, experiment: str, tokens: int, scope: str, **fields: object) -> None:
        if experiment in self.reporting:
            self.emit(
                "saving",
                thread,
                experiment=experiment,
                tokens=tokens,
                scope=scope,
                applied=self.has(experiment),
                **fields,
            )

    def emit(self, event_type: str, thread: Thread, **fields: object) -> None:
        self.now += clock.SECOND // 1000  # so that the events of a thread have one order
        session = self.session
        self.events.append(
            {
                "id": f"{session.id}e{len(self.events)}",
                "type": event_type,
                "time": clock.to_datetime(self.now).isoformat(),
                "user": session.user,
                "session": session.id,
                "thread": thread.id,
                "task": self.task_id,
                "surface": session.surface,
                "client": "simulated-reviewer" if session.surface == "code-review" else "simulated-agent",
                "attributes": {"team": self.team},
                **fields,
            }
        )

    def wait(self, seconds: float) -> None:
        self.now += int(seconds * clock.SECOND)

    def milliseconds_since(self, began: int) -> int:
        return (self.now - began) * 1000 // clock.SECOND


def _around(random: Random, median: float, spread: float) -> float:
    return median * random.lognormvariate(0, spread)


def conversation_events(
    session: Session, variants: Mapping[str, str], reporting: Container[str] = ()
) -> list[SentEvent]:
    """`variants` are by experiment. Every arm sends savings for the experiments in `reporting`."""
    conversation = _Conversation(session, variants, reporting)
    conversation.run()
    return conversation.events
