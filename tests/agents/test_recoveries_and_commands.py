import pytest
from transcripts import Claude, activities_of, named, tools

from abplatform.agents.transcripts.commands import describe
from abplatform.agents.transcripts.files import candidates


def signals_after(tmp_path, *steps):
    told = Claude()
    told.prompt()
    for step in steps:
        told.shell(step) if isinstance(step, str) else told.tool(*step) if step else told.prompt()
    return named(activities_of(told.save(tmp_path)), "signal")


READ, EDIT, NEW_PROMPT = ("Read", {"file_path": "a.py"}), ("Edit", {}), ()


@pytest.mark.parametrize(
    ("steps", "signals"),
    [
        (["make", "ls", "make"], ["command_rerun"]),
        (["make", EDIT, "make"], []),
        (["make", (*EDIT, False), "make"], ["command_rerun"]),
        (["make", "sed -i s/a/b/ x", "make"], []),
        (["make", "pip install x", "make"], []),
        (["make", "cat <<'END' > a.c\nint a;\nEND", "make"], []),
        (["make", "cat <<-END | tee a.c\nint a;\nEND", "make"], []),
        (["make", "cat <<END\na > b\nEND", "make"], ["command_rerun"]),
        (["make", NEW_PROMPT, "make"], []),
        ([READ, READ, "cat a", "cat a"], ["exploration_repeated"] * 2),
        ([READ, ("Read", {"file_path": "a.py", "offset": 200})], []),
        ([("Read", {"file_path": "/h/.claude/projects/p/s/tool-results/1.txt"})], ["output_reopened"]),
        ([("Bash", {"command": "cat /h/abplatform-originals/0a.txt"})], ["output_reopened"]),
        (
            [("Grep", {"pattern": "add"}), ("Grep", {"pattern": "def add", "path": "src"})],
            ["search_narrowed"],
        ),
        (["rg add src", "rg -n add src/a.py"], ["search_narrowed"]),
        (["rg add src", "rg add docs", "rg sub docs"], []),
    ],
)
def test_doing_the_same_with_nothing_changed_is_a_recovery(tmp_path, steps, signals):
    assert signals_after(tmp_path, *steps) == signals


def test_a_rejected_edit_is_a_signal_and_no_failure(tmp_path):
    assert signals_after(tmp_path, (*EDIT, False, "The user doesn't want to proceed")) == ["edit_rejected"]
    assert tools(activities_of(*candidates(tmp_path))) == []


def test_other_tools_are_marked_but_not_named(tmp_path):
    polling = ("TaskOutput", {"task_id": "1"})
    assert signals_after(tmp_path, ("mcp__CANARY__find", {}), polling, polling) == []
    found = tools(activities_of(*candidates(tmp_path)))
    assert [(each.name, each.as_event("ada")["attributes"]) for each in found] == [
        ("other", {"mcp": True}),
        *[("other", {"background": True})] * 2,
    ]


@pytest.mark.parametrize(
    ("category", "commands"),
    {
        "test": ["cd app && CI=1 npm run test:unit 2>&1 | tail -20", "uv run python -m pytest -q", "timeout 60 go test ./...", "bash -lc 'cargo test'", "./run_tests.sh", "ruff check . && pytest", r".\gradlew.exe test"],
        "lint": ["npx eslint .", "cargo clippy", "poetry run mypy src", "make lint"],
        "build": ["make -j4", "npm run build", "docker build .", "tsc -p ."],
        "install": ["sudo apt-get install -y jq", "python3 -m pip install pytest", "npm ci", "uv sync"],
        "search": ["rg 'a|pytest; b' src", "find . -name '*.py' | wc -l", "git grep test", "ls tests"],
        "read": ["sed -n 1,80p test.py", "cat build.sh", "git diff", "nl -ba a.py | sed -n 1,9p"],
        "other": ["git commit -m 'run pytest'", "cat > a.py <<E\npytest\nE", "python -c 'import test'", "test -f a", "", "python x.py; cat out"],
    }.items(),
)  # fmt: skip
def test_commands_have_classes(category, commands):
    assert {command: describe(command).category for command in commands} == dict.fromkeys(commands, category)
