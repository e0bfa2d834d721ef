"""The kind of each tool that is built into Copilot CLI."""

from abplatform.agents.tools import kinds

KINDS = kinds(
    read="view",
    edit="edit create apply_patch str_replace_editor",
    shell="bash powershell",
    search="grep glob rg web_search",
    subagent="task",
)
# These only get a result from the background.
FETCHING = frozenset(("read_bash", "read_powershell", "read_agent"))
