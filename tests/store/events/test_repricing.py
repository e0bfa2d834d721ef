import pytest

from abplatform.store.db.database import Database
from abplatform.store.events.repricing import reprice
from abplatform.telemetry.pricing import PriceBook


def test_calls_imported_into_a_new_database_are_not_priced_a_second_time(cli, tmp_path, monkeypatch):
    (file := tmp_path / "usage.csv").write_text(
        "user,time,model,input_tokens,output_tokens\nu,2025-09-01T10:00:00Z,claude-sonnet-4-6,1000,10\n"
    )
    monkeypatch.setenv("ABPLATFORM_DATABASE_URL", url := f"sqlite:///{tmp_path}/new.db")
    assert cli("import", file).code == 0
    monkeypatch.setattr(PriceBook, "price", lambda *_: pytest.fail("A stored call was priced again."))
    with Database(url) as database:
        assert reprice(database) == 0
