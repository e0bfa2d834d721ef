import subprocess
import sys

from compression import compress_selectively, kind_of, regroup, ungroup, without_noise
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

NOISE = [f"Collecting package-{n}" for n in range(60)] + [
    f"test_a.py::test_{n} PASSED [ 5%]" for n in range(60)
]
SOURCE_LIKE = [
    "cat log",
    "git diff",
    "git show HEAD",
    "./unknown",
    "pytest | cat",
    "make && cat log",
    "pytest; cat log",
    "echo pytest",
    "make $(cat x)",
    "make\ncat x",
    "makeover",
    "pip show x",
    "'",
]


@given(st.sampled_from(SOURCE_LIKE), st.lists(st.text() | st.just("\n".join(NOISE))))
def test_source_like_output_is_unchanged(command, lines):
    assert compress_selectively(command, "\n".join(lines)) == "\n".join(lines)


@given(
    st.lists(
        st.builds(
            "{}{}".format,
            st.sampled_from(["a.py:1:", "a.py:", "b:c:2:", ":", "", "--"]),
            st.text(" :a\r\n\t"),
        )
    )
)
def test_search_results_can_be_rebuilt_exactly(lines):
    output = "\n".join(lines)
    assert regroup(output) == output or ungroup(regroup(output)) == output


@given(
    st.lists(st.sampled_from(NOISE)),
    st.sampled_from(["test_a.py::test_x FAILED [ 9%]", "Downloading x failed", "something new"]),
    st.lists(st.sampled_from(NOISE)),
)
def test_failures_and_all_of_a_report_survive(before, line, quoted):
    report = ["=== FAILURES ===", *quoted, "1 failed"]
    assert without_noise("\n".join([*before, line, *before, *report])).splitlines()[-len(report) - 1 :] == [
        line,
        *report,
    ]


@given(st.text())
def test_any_command_has_a_kind(command):
    assert kind_of(command) in ("source", "search", "noise")


def test_real_output_of_grep_and_pytest(tmp_path):
    def run(command, folder):
        output = subprocess.run(command, shell=True, cwd=folder, text=True, capture_output=True).stdout
        shorter = compress_selectively(command, output)
        assert len(shorter) < 0.8 * len(output)
        return output, shorter

    output, shorter = run("grep -rn --include '*.py' 'def ' abplatform", ROOT)
    assert ungroup(shorter) == output
    (tmp_path / "test_it.py").write_text(
        "import pytest\n@pytest.mark.parametrize('n', range(99))\ndef test_it(n): assert n != 50"
    )
    output, shorter = run(f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -v", tmp_path)
    assert "test_it[50] FAILED" in shorter
    assert output[output.index("= FAILURES =") :].strip() in shorter
