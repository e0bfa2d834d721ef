"""What `setup` saves, and the key that it trades."""

import json

import pytest

from abplatform.client import laptop
from abplatform.client.files import write_whole


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def move_to(name):
        for variable in ("HOME", "XDG_CONFIG_HOME", "PATH"):
            monkeypatch.setenv(variable, str(tmp_path / name))

    for variable in ("CI", "ZDOTDIR", "APPDATA"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(laptop, "machine_folder", lambda: tmp_path / "etc")
    move_to("first")
    return move_to


def test_the_teams_key_is_traded_once_and_never_stored(lab, server, machine, cli, tmp_path, monkeypatch):
    team = lab.key("client")
    setup = ("setup", "--url", server.url, "--key", team, "--user", "ana@example.com")
    assert cli(*setup).code == 0
    own = laptop.setting("key")
    assert not any(team in path.read_text() for path in (tmp_path / "first").rglob("*") if path.is_file())
    assert b"ana@example.com" not in lab.stored_bytes()
    for again in (setup, ["setup"], ["setup", "--remove"], setup):
        assert cli(*again).code == 0
    assert laptop.setting("key") == own
    assert cli("signal", "mood", "1", "--user", "Ana@example.com").code == 0
    assert "bound" in cli("signal", "mood", "1", "--user", "bo").err
    assert "team's key" in cli("setup", "--user", "bo").err
    for pasted in (own, f"{own}\n"):
        assert "team's client key" in cli("setup", "--managed", "--key", pasted).err

    machine("second")
    refused = cli(*setup)
    assert (refused.code, "keys allow" in refused.err, laptop.saved_settings()) == (1, True, {})
    assert cli("setup", "--url", server.url, "--key", own).code == 0
    assert cli("signal", "mood", "1").code == 0
    assert len({event.user for event in lab.events()}) == 1

    machine("shared")
    assert cli(*setup, "--keep-key").code == 0
    assert cli("signal", "mood", "1", "--user", "bo").code == 0
    machine("runner")
    monkeypatch.setenv("CI", "true")
    assert (cli(*setup).code, laptop.setting("key")) == (0, team)


def test_sync_is_off_until_chosen_and_skipped_folders_add_up(lab, server, machine, cli, tmp_path):
    cli("setup", "--url", server.url, "--key", lab.key("client"), "--skip-folder", "a")
    assert not laptop.is_on("sync")
    cli("setup", "--sync", "--skip-folder", "~/b")
    cli("setup")
    assert laptop.is_on("sync")
    assert laptop.skipped_folders() == [str(tmp_path / "a"), str(tmp_path / "first/b")]
    cli("setup", "--no-sync", "--skip-folder=")
    assert (laptop.is_on("sync"), laptop.skipped_folders()) == (False, [])


def test_managed_settings_serve_a_machine_where_nobody_ran_setup(machine, cli, tmp_path, monkeypatch):
    managed = ("setup", "--managed", "--system", "linux", "--url", "https://ab.example.com", "--key", "k")
    assert "everybody one user" in cli(*managed, "--user", "ana").err
    text = cli(*managed, "--user", "$LOGIN@example.com", "--skip-folder", "~/a", "--skip-folder", "/b").out
    assert not (tmp_path / "first").exists()
    settings = json.JSONDecoder().raw_decode(text.partition("/abplatform/settings.json <==\n")[2])[0]
    write_whole(tmp_path / "etc/settings.json", json.dumps(settings))

    assert (laptop.setting("key"), laptop.setting("user"), laptop.is_on("sync")) == ("k", "", False)
    assert laptop.skipped_folders() == [str(tmp_path / "first/a"), "/b"]
    monkeypatch.setenv("LOGIN", "ana")
    assert laptop.setting("user") == "ana@example.com"
    monkeypatch.setenv("ABPLATFORM_URL", "https://other.example.com")
    assert laptop.setting("key") == ""
