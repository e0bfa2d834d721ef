import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from abplatform.config.folder import read_experiment
from abplatform.errors import InputError
from abplatform.offline.shrink.dialogue import candidate_in
from abplatform.offline.shrink.draft import draft_text
from abplatform.offline.shrink.prompt import (
    changed_instructions,
    fault_of,
    instructions,
    read_prompt,
    without,
    words,
)

ORIGINAL = "Run the tests before you finish. Keep your answers short and plain."
SHORT = "Run the tests.\nKeep answers short."


@pytest.mark.parametrize(
    "reply",
    [
        SHORT,
        f"<prompt>\n{SHORT}\n</prompt>",
        f"Sure!\n<prompt>{SHORT}</prompt>\nI put it between <prompt> and </prompt>.",
        f"You had <prompt>{ORIGINAL}</prompt> and I made <prompt>{SHORT}</prompt>",
        f"<think>Perhaps <prompt>Run.</prompt> or <prompt></think>{SHORT}",
        f"<prompt>\n```text\n{SHORT}\n```\n</prompt>",
        f"```xml\n<prompt>{SHORT}</prompt>\n```",
        f"Here it is:\n```\n{SHORT}\n```\nRun the tests on it.",
        f'Here is a shorter version of the prompt:\n\n"{SHORT}"\n\nLet me know if you want more.',
        SHORT.replace("\n", "\r\n"),
    ],
)
def test_the_candidate_is_found_among_chatter(reply):
    assert candidate_in(reply, ORIGINAL) == SHORT


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        (f"<prompt>{ORIGINAL}</prompt> becomes <prompt>Run the", None),
        ("```\nRun the", None),
        ("<think>Run the tests", None),
        ("", ""),
        ("<prompt> </prompt>", ""),
        ("Sorry, I cannot help with that.", ""),
    ],
)
def test_a_reply_that_is_cut_off_or_holds_no_prompt_gives_no_candidate(reply, found):
    assert candidate_in(reply, ORIGINAL) == found


def test_the_originals_own_tags_and_fences_stay():
    text = "Answer the <prompt>.\n```sh\nmake\n```"
    assert candidate_in(f"<prompt_text>{text}</prompt_text>", f"{text} Always.\n") == f"{text}\n"


@pytest.mark.parametrize(
    "placeholder", ["{cwd}", "{{ cwd }}", "${CWD}", "$CWD", "%(cwd)s", "%s", "{n:>3}", "{% endif %}"]
)
def test_a_placeholder_can_be_neither_lost_nor_invented(placeholder):
    assert fault_of(f"In {placeholder}.", f"You work in {placeholder}.", ()) is None
    assert "lost" in fault_of("Work.", f"You work in {placeholder}.", ())
    assert "added" in fault_of(f"In {placeholder}.", "You work here.", ())


def test_other_faults_of_a_candidates_text():
    assert "number or the order" in fault_of("{}", "{} and {}", ())
    assert "lost" in fault_of("Work.", "Work in @@DIR@@.", ["@@DIR@@"])
    assert fault_of("Work\x1b[2J", "Work hard", ()) == 'it holds the invisible character "\\u001b"'
    assert fault_of("Send JSON, 50% of it.", 'Send {"a": 1}, for $5, 50% sure.', ()) is None


def test_instructions_are_sentences_items_headings_and_code_blocks():
    text = "# Rules\nuse tools, e.g. grep, in\nlong files. Be brief!\n\n- one\n2. Two. Three\n```\na. b\n```\n先读。再写。"
    assert [each[0] for each in instructions(text)] == [
        *("# Rules", "use tools, e.g. grep, in\nlong files.", "Be brief!", "- one", "2. Two.", "Three"),
        *("```\na. b\n```", "先读。", "再写。"),
    ]


@given(st.text("ab .!\n-#`1A|"))
def test_every_word_belongs_to_one_instruction(text):
    assert [word for each in instructions(text) for word in words(each[0])] == words(text)


def test_an_instruction_that_was_turned_round_has_changed_and_its_placeholders_outlast_it():
    original = "Be brief. Edit files in {cwd}."
    changed = changed_instructions(original, "be  brief\n\nNever edit files in {cwd}.")
    assert without(original, changed, ()) == "Be brief. {cwd}"


@given(
    st.lists(
        st.sampled_from(
            [*"a \n\t#:-'\"\\|&*!%\x85\u2028\ufeff\u00a0é😀", "---", "null", "1.0", "start: 2020-01-01"]
        ),
        min_size=1,
    )
)
@example(["a\n---\n...\n\tb  \n \nc\n"])
def test_any_text_comes_out_of_the_draft_as_it_went_in(tmp_path, parts):
    (path := tmp_path / "draft.yaml").write_text(
        draft_text(text := "".join(parts), "no", ()), encoding="utf-8"
    )
    plan = read_experiment("draft", [path])[0]
    assert (plan.values, plan.start) == ({"control": text, "short": "no"}, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_prompt_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "prompt").write_bytes("Don’t guess.\r\nAsk at the café.\r\n".encode(encoding))
    assert read_prompt(path) == "Don’t guess.\nAsk at the café.\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [(" \n", "no words"), ("a" * 30_001, "larger than"), ("a\nb\x00", ":2: holds the control")],
    ids=range(3),
)
def test_a_file_that_is_no_prompt_is_refused(tmp_path, text, cause):
    (path := tmp_path / "prompt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_prompt(path)
