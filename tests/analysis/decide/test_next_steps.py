import shlex
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from abplatform.analysis.decide.next_steps import stop_it, to_ship

NAMES = ["two words", "it's $(new)", "no", "rocket \N{ROCKET}"]


@pytest.mark.parametrize("name", NAMES)
def test_the_command_that_stops_a_variant_can_be_pasted(lab, name):
    command = stop_it(lab.define(), name).split("`")[1]
    assert shlex.split(command) == ["abplatform", "stop", "test", "--variant", name, "--reason", "TEXT"]


@pytest.mark.parametrize("name", NAMES)
def test_the_line_that_ships_a_variant_can_be_pasted(name):
    line = to_ship(SimpleNamespace(variant=name), "", []).line_to_add
    assert YAML(typ="safe", pure=True).load(line) == {"ship": name}
