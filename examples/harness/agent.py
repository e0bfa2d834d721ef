"""The loop: ask the model, run its tools, repeat."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from tempfile import TemporaryDirectory

import prompts
from model import Message, Model
from tools import Tools

from abplatform.client.sdk.session import Session

MAX_TURNS = 60
TOOL_KINDS = {"view": "read", "edit": "edit", "shell": "shell", "search": "search", "subagent": "subagent"}


def solve(prompt: str, folder: Path, model: Model, session: Session) -> str:
    """The outcome is left unknown: an agent's own word is no evidence. A check or a person supplies it."""
    with session.task(), TemporaryDirectory() as saved_output:
        return Agent(folder, Path(saved_output), model, session, may_delegate=True).run(prompt)


class Agent:
    def __init__(
        self, folder: Path, saved_output: Path, model: Model, session: Session, *, may_delegate: bool
    ) -> None:
        self._place, self._model, self._session = (folder, saved_output), model, session
        self._tools = Tools(folder, saved_output, session)
        self._offered = list(prompts.TOOLS)
        if may_delegate:
            value = session.flag("short-subagent-prompt", "full")
            description = prompts.SUBAGENT.get(value, value)
            self._offered.append(prompts.tool("subagent", description, "prompt"))

    def run(self, prompt: str) -> str:
        messages: list[Message] = [
            {"role": "system", "content": prompts.SYSTEM},
            {"role": "user", "content": prompt},
        ]
        for _ in range(MAX_TURNS):
            messages.append(reply := self._model.reply(messages, self._offered, self._session))
            if calls := reply.get("tool_calls"):
                results = zip(calls, self._use_all(calls), strict=True)
                messages += [
                    {"role": "tool", "tool_call_id": call["id"], "content": text} for call, text in results
                ]
            elif news := self._tools.jobs.wait():
                messages.append({"role": "user", "content": news})
            else:
                return str(reply.get("content") or "")
        raise RuntimeError(f"The agent did not finish in {MAX_TURNS} turns.")

    def _use_all(self, calls: list[Message]) -> list[str]:
        """Sub-agents of one reply run side by side. Other tools run in order, as edits must."""
        with ThreadPoolExecutor(len(calls)) as pool:
            started = {
                n: pool.submit(copy_context().run, self._use, call)  # the context holds the task's id
                for n, call in enumerate(calls)
                if call["function"]["name"] == "subagent"
            }
            return [started[n].result() if n in started else self._use(call) for n, call in enumerate(calls)]

    def _use(self, call: Message) -> str:
        name = call["function"]["name"]
        with self._session.tool(name, kind=TOOL_KINDS.get(name)) as outcome:
            try:
                if all(name != offered["function"]["name"] for offered in self._offered):
                    raise ValueError(f"there is no tool {name}")
                use = self._subagent if name == "subagent" else getattr(self._tools, name)
                return str(use(**json.loads(call["function"]["arguments"])))
            except (OSError, ValueError, TypeError, LookupError) as error:  # the model can try again
                outcome.ok = False
                return f"Error: {error}"

    def _subagent(self, prompt: str) -> str:
        return Agent(*self._place, self._model, self._session, may_delegate=False).run(prompt)
