"""What the model is told."""

from model import Message

SYSTEM = (
    "You are a coding agent. Use the tools to do the task in the working folder, then say briefly what you "
    "did. To wait for background jobs, end your turn: you are told when they finish."
)
_WHAT = "Hand a piece of work to a sub-agent, which has the same tools and returns one report. "
# By the value of the flag short-subagent-prompt. Any other value is the description itself.
SUBAGENT = {
    "full": _WHAT
    + "It sees nothing of this conversation, so give it the goal, the files that matter and what to report. "
    "Use it for work that would fill your context with detail that you do not need to keep. "
    "Do not use it for a single look-up. When pieces of work are independent, start their sub-agents "
    "together in one reply, so that they run in parallel. When one needs another's result, wait for it.",
    "half": _WHAT
    + "It sees only your prompt. Skip it for single look-ups. Start independent ones together in one reply.",
    # The warning example: as short, and it has lost the sentence that mattered.
    "half-careless": _WHAT
    + "It sees only your prompt, so give it the goal, the files that matter and what to report back.",
}


def tool(name: str, description: str, *required: str, **optional: str) -> Message:
    """Required parameters are text; optional ones name their type."""
    properties = {key: {"type": kind} for key, kind in (dict.fromkeys(required, "string") | optional).items()}
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


TOOLS = [
    tool("view", "Show a file, or its lines from first to last.", "path", first="integer", last="integer"),
    tool(
        "edit",
        "Replace text that occurs once in a file. With old empty, create the file.",
        "path",
        "old",
        "new",
    ),
    tool(
        "shell", "Run a shell command. With background, it goes on as a job.", "command", background="boolean"
    ),
    tool("search", "Find a regular expression in the files under a path.", "pattern", path="string"),
    tool("read_job", "Get the output of a background job.", "job"),
]
