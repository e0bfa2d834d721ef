"""The product on the lowest version of each dependency that we declare. `.ci/run` installs them."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from support import Server, both, steady, wait_for

PROGRAM = os.environ.get("ABPLATFORM_TEST_LOWEST")
pytestmark = pytest.mark.skipif(
    not PROGRAM, reason="needs an install on the lowest versions: set ABPLATFORM_TEST_LOWEST to its command"
)


def run(*arguments):
    return subprocess.check_output([PROGRAM, *arguments], text=True, timeout=120)


def test_help_and_an_import(tmp_path):
    assert "demo" in run("--help")
    assert "--map" in run("import", "--help")
    (tmp_path / "usage.csv").write_text("user,time,credits\nu1,2025-09-01T10:00:00Z,1234\n")
    run("init")
    run("import", "usage.csv")
    assert "1,234" in run("usage")


def test_a_notebooks_model(lab):
    lab.define()
    both(lab, variant=steady(0.8))
    script = "import abplatform; model = abplatform.open().model('test'); model.summary(); print(model.params['variant'])"
    effect = subprocess.check_output([Path(PROGRAM).with_name("python"), "-c", script], timeout=120)
    assert float(effect) == pytest.approx(-0.2)


def test_the_demo_shows_its_pages_and_stops_the_harmful_variant(tmp_path):
    with Server(tmp_path, "demo", [PROGRAM]) as demo:
        demo.http.headers["Authorization"] = "Bearer " + re.search(r"abp_admin_\S+", demo.output)[0]
        pages = set(re.findall(r'href="(/(?!static)[^"#]*)', demo.http.get("/").text))
        assert {"/experiments/cheaper-model", "/usage"} <= pages
        assert {page for page in pages if demo.http.get(page).status_code != 200} == set()
        with demo.http.stream("GET", "/v1/flags/stream") as stream:
            assert next(stream.iter_lines()) == "event: flags"
        wait_for(lambda: "stopped over-eager" in demo.output, 180)
