"""The product as users install it: outside the checkout, from the wheel and from a git URL."""

import os
import shutil
import site
import subprocess
import sys
import zipfile

import pytest
from support import ROOT, Server

pytestmark = pytest.mark.skipif(
    not os.environ.get("ABPLATFORM_TEST_PACKAGES"), reason="builds packages: set ABPLATFORM_TEST_PACKAGES=1"
)
SHIPPED = ("abplatform", "dashboards", "experiments", "migrations")


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, text=True, stdout=subprocess.PIPE, **options
    ).stdout


@pytest.fixture
def source(tmp_path):
    """A repository of the files that git would keep, so that leftovers of other builds hide nothing."""
    copy = tmp_path / "source"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm test"):
        run("git", *command.split(), cwd=copy)
    return copy


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_init_serve_and_demo_work_once_installed(source, tmp_path, origin):
    package = f"git+{source.as_uri()}"
    if origin == "wheel":
        files = [path.relative_to(source) for folder in SHIPPED for path in (source / folder).rglob("*.*")]
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, source)
        package = next(tmp_path.glob("*.whl"))
        packed = {name.removeprefix("abplatform/") for name in zipfile.ZipFile(package).namelist()}
        assert {
            path.as_posix().removeprefix("abplatform/") for path in files if path.suffix != ".json"
        } <= packed

    # The libraries are borrowed from this environment as a plain path, which leaves out its editable install.
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--quiet", "--no-deps", package)
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "libraries.pth").write_text(site.getsitepackages()[0])
    # The client's wheel comes and goes, and the full package stays whole.
    built = run(sys.executable, "-S", "-m", "abplatform.client.packing", tmp_path / "client", cwd=source)
    run(tmp_path / "venv/bin/pip", "install", "--quiet", built.splitlines()[-1])
    assert "serve" in run(tmp_path / "venv/bin/abplatform", "--help")
    run(tmp_path / "venv/bin/pip", "uninstall", "--quiet", "--yes", "abplatform-client")
    shutil.rmtree(source)
    program, home = [tmp_path / "venv/bin/abplatform"], tmp_path / "home"
    home.mkdir()

    run(*program, "init", cwd=home)
    run(*program, "new", "--change", "compress-output", "--agent", "claude", cwd=home)
    assert (home / "experiments/profiles/compress-output/compression.py").exists()
    pages = {"serve": "/experiments/view-line-numbers"}
    if origin == "wheel":  # a git install builds the same wheel, and the demo is slow to fill
        pages["demo"] = "/experiments/cheaper-model"
    for command, path in pages.items():
        with Server(home, command, program) as server:
            server.http.post("/sign-in", data={"token": server.link.partition("token=")[2]})
            for wanted in (path, "/static/style.css", "/static/plotly.min.js"):
                assert server.http.get(wanted).status_code == 200
