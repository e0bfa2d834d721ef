import gc
import os
import shutil
import sys
from types import SimpleNamespace

import pytest
from databases import POSTGRES_URL, new_database
from hypothesis import HealthCheck, settings
from support import Lab, Server

from abplatform.cli import main
from abplatform.store.opening import open_database

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Or each full collection would walk every library and test again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_folder_and_settings(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith("ABPLATFORM_") and not name.startswith("ABPLATFORM_TEST_"):
            monkeypatch.delenv(name)
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def url(request, tmp_path):
    """An empty database: SQLite, unless the test is marked `on_both_databases`."""
    if getattr(request, "param", "sqlite") == "sqlite":
        yield f"sqlite:///{tmp_path}/abplatform.db"
        return
    if not POSTGRES_URL:
        pytest.skip("needs PostgreSQL: set ABPLATFORM_TEST_POSTGRES_URL")
    template = request.getfixturevalue("_migrated_postgres") if "lab" in request.fixturenames else None
    with new_database(POSTGRES_URL, template) as made:
        yield made


@pytest.fixture(scope="session")
def _migrated_postgres():
    with new_database(POSTGRES_URL) as made:
        with open_database(made):
            pass
        yield made


@pytest.fixture(scope="session")
def _migrated_file(tmp_path_factory):
    """Copying it spares each test the migrations."""
    path = tmp_path_factory.mktemp("migrated") / "abplatform.db"
    with open_database(f"sqlite:///{path}") as database:
        database.empty_log()
    return path


@pytest.fixture
def lab(url, tmp_path, monkeypatch, _migrated_file):
    monkeypatch.setenv("ABPLATFORM_DATABASE_URL", url)
    if url == f"sqlite:///{(path := tmp_path / 'abplatform.db')}" and not path.exists():
        shutil.copy(_migrated_file, path)
    with open_database(url) as database:
        yield Lab(database, tmp_path)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process. Anything but a clean exit fails the test."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["abplatform", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        out, err = capsys.readouterr()
        code = exit_.value.code
        if isinstance(code, str):
            return SimpleNamespace(code=1, out=out, err=err + code)
        return SimpleNamespace(code=code or 0, out=out, err=err)

    return run


@pytest.fixture
def server(lab):
    """A real `abplatform serve` on the lab's database and folder."""
    with Server(lab.root) as running:
        yield running


@pytest.fixture(scope="module")
def chromium():
    """For one module and no longer: while Playwright runs, no other test can call `asyncio.run`."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    with chromium.new_context(viewport={"width": 1280, "height": 720}) as context:
        yield context.new_page()
