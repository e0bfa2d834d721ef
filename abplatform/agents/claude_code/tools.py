"""The kind of each tool that is built into Claude Code."""

from abplatform.agents.tools import kinds

KINDS = kinds(
    read="Read",
    edit="Edit MultiEdit Write NotebookEdit",
    shell="Bash PowerShell",
    search="Grep Glob WebSearch",
    subagent="Agent Task",
)
# These only get a result from the background.
FETCHING = frozenset(("BashOutput", "TaskOutput", "AgentOutputTool"))
