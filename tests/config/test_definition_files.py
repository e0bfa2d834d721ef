import json
import shutil

import jsonschema
import pytest
from ruamel.yaml import YAML
from support import ROOT, experiment_text, instant

from abplatform.config.starter import json_schemas

EXAMPLES = sorted((ROOT / "experiments").glob("*.yaml"))


def test_a_misspelt_key_gets_its_line_and_a_suggestion(lab):
    lab.write("test.yaml", "primary: credits_per_task\nvariants:\n  a: {weight: 1}\n  b:\n    wieght: 1\n")
    assert lab.apply().errors == [f'{lab.folder}/test.yaml:5: unknown key "wieght". Did you mean "weight"?']


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"primary": "credits_per_usr_day"},
            ':3: unknown metric "credits_per_usr_day". Did you mean "credits_per_user_day"?',
        ),
        ({"primary": None}, ':1: the key "primary" is required'),
        ({"guardrails": "{task_sucess_rate: 2%}"}, ':4: unknown metric "task_sucess_rate". Did you mean'),
        ({"guardrails": "{task_success_rate: 0.02}"}, ':4: task_success_rate: "0.02" is not a percentage'),
        ({"guardrails": "{task_success_rate: }"}, ":4: task_success_rate: needs a margin"),
        ({"guardrails": "{task_success_rate: 100%}"}, ":4: task_success_rate cannot fall by 100%"),
        ({"rollout": "120%"}, ":4: rollout: cannot be above 100%"),
        ({"unit": "sesion"}, ':4: unit: unknown value "sesion". Did you mean "session"?'),
        ({"unit": "session"}, ":3: credits_per_user_day is measured per user"),
        ({"ship": "neww"}, ':4: unknown variant "neww". Did you mean "new"?'),
        ({"end": "2025-08-01"}, ":4: end: must be later than start"),
        ({"start": "01/02/2025"}, ':1: start: "01/02/2025" could be day first or month first'),
        ({"start": "2025-02-30"}, ':1: start: "2025-02-30" is not a date'),
        ({"start": "September 2025"}, "is not a date"),
        ({"variants": "[control]"}, ":2: variants: needs 2 to 20 variants"),
        ({"variants": "{a: {weight: 1}, b: {}}"}, ':2: "b" has no weight'),
        ({"variants": "{a: {weight: 1}, b: {weight: 0}}"}, ":2: weight: must be greater than 0"),
        ({"variants": "{a: {weight: 1}, b: {weight: nan}}"}, ":2: weight: must be a finite number"),
        (
            {"variants": "{a: {value: 1}, b: {value: fast}}"},
            ":2: value: is text, but the control's is a number",
        ),
        ({"variants": "{a: {value: 1}, b: {value: .nan}}"}, ":2: "),
        ({"variants": "{a: {}, a: {}}"}, ':2: the key "a" appears twice'),
        ({"variants": "{a: 50, b: 50}"}, ":2: a: must be a mapping"),
        ({"targeting": '{client_version: ">=one"}'}, ':4: client_version: ">=one" is not a version range'),
        ({"targeting": "\n  client_version: >=1.2"}, "Put a version range in quotes"),
        ({"targeting": "\n\tsurface: cli"}, ":5: not valid YAML"),
        ({"hypothesis": "cheaper: yes"}, ":4: not valid YAML"),
        ({"hypothesis": '"\\e[31m"'}, "control character"),
        ({"targeting": "\n  surface: cli, app"}, "would be read as a single value"),
        ({"targeting": "{version: 1.x}"}, "would be read as a single value"),
        ({"targeting": '{version: ">=2 <1"}'}, "no version is in the range"),
        ({"run": "0"}, ":4: run: must be greater than or equal to 1"),
        ({"metrics": "[" * 5000}, "nested more than 20 levels"),
        ({"metrics": "&loop [*loop]"}, "nested more than 20 levels"),
        ({"owner": "x" * 300_000}, "larger than the limit of 64 KiB"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_mistakes_name_their_place_and_cause(lab, keys, message):
    assert message in lab.errors_of(**keys)


def test_an_alias_bomb_is_refused(lab):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]" for n in range(12)]
    lab.write("test.yaml", "\n".join(levels))
    assert "more than 50,000 values" in lab.apply().errors[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), ("a: é".encode("utf-16"), "not UTF-8"), (b"- a", "must be a mapping")],
)
def test_files_that_hold_no_definition(lab, content, message):
    (lab.folder / "test.yaml").write_bytes(content)
    assert message in lab.apply().errors[0]


def test_variants_keep_the_names_that_were_typed(lab):
    run = lab.define(variants="\n  off:\n  on:\n  no:\n  4.10:\n  007:", ship="4.10")
    assert run.values == {name: name for name in ("off", "on", "no", "4.10", "007")}
    assert run.shipped == "4.10"


def test_values_keep_their_yaml_types(lab):
    run = lab.define(variants="{a: , b: {value: {n: 1, f: 1.0, t: TRUE, s: no, d: 2025-01-01, l: [1, x]}}}")
    assert json.dumps(run.values) == json.dumps(
        {"a": {}, "b": {"n": 1, "f": 1.0, "t": True, "s": "no", "d": "2025-01-01", "l": [1, "x"]}}
    )


def test_a_flag_with_one_fraction_gives_floats_in_every_arm(lab):
    assert (
        json.dumps(lab.define(variants="{a: {value: 1}, b: {value: 0.5}}").values) == '{"a": 1.0, "b": 0.5}'
    )


@pytest.mark.parametrize(
    "start",
    [
        "2025-09-13",
        "2025/09/13",
        "13.09.2025",
        "13/09/2025",
        "9/13/2025",
        "13 Sep 2025",
        "2025-09-13T02:00+02:00",
    ],
)
def test_spellings_of_one_start(lab, start):
    assert lab.define(start=start).starts_at == instant(12 * 24)


def test_a_file_saved_on_windows(lab):
    (lab.folder / "test.YML").write_bytes(
        experiment_text(unit="User").replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert lab.apply().errors == []
    assert lab.run().plan.unit == "user"


def test_default_guardrails_stand_unless_overridden(lab):
    run = lab.define(guardrails="{seconds_per_task: off, task_success_rate: 2 %, edit_failure_rate: 12.5%}")
    assert run.plan.margins == {
        "credits_per_user_day": 0.05,
        "task_success_rate": 0.02,
        "edit_failure_rate": 0.125,
    }


@pytest.mark.parametrize(
    ("numerator", "message"),
    [
        ("taks", ':2: numerator: unknown total "taks". Did you mean "tasks"?'),
        ("{sum: credit}", 'Did you mean "credits"?'),
        ("{sum: value, count: events}", "exactly one of sum, count and wall"),
        ("{count: events, where: {tpye: task}}", ':2: where: unknown field "tpye". Did you mean "type"?'),
        ("{count: events, where: {type: tasks}}", 'unknown type "tasks". Did you mean "task"?'),
    ],
)
def test_mistakes_in_a_metric(lab, numerator, message):
    lab.write("metrics.yaml", f"mine:\n  numerator: {numerator}\n  denominator: tasks\n  better: lower\n")
    assert message in lab.apply().errors[0]


def test_a_builtin_metric_cannot_be_redefined(lab):
    lab.write("metrics.yaml", "satisfaction: {numerator: tasks, denominator: users, better: higher}")
    assert "is built in" in lab.apply().errors[0]


def test_the_examples_apply(lab):
    for example in EXAMPLES:
        shutil.copy(example, lab.folder)
    applied = lab.apply()
    assert applied.errors == []
    assert sum("draft" in outcome for outcome in applied.outcomes.values()) == 5


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_pass_their_json_schema(example):
    schemas = json_schemas()
    jsonschema.validate(YAML().load(example), schemas.get(example.stem, schemas["experiment"]))


def test_the_json_schema_catches_a_misspelt_key():
    with pytest.raises(jsonschema.ValidationError, match="wieght"):
        jsonschema.validate({"primary": "x", "variants": {"a": {"wieght": 1}}}, json_schemas()["experiment"])


def test_a_price_that_would_underflow_is_refused(lab):
    lab.write("prices.yaml", "free: {input: 0, output: 0}\nmine: {input: 5e-324, output: 1}")
    (error,) = lab.apply().errors
    assert "prices.yaml:2" in error
    assert "at least 0.000000001" in error
