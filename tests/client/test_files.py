import errno
import stat
from pathlib import Path

import pytest

from abplatform.client import laptop


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return laptop.save_settings({"key": "old"})


def test_a_key_is_private_even_in_a_file_that_others_could_read(settings):
    settings.chmod(0o644)
    laptop.save_settings({"key": "new"})
    assert stat.S_IMODE(settings.stat().st_mode) == 0o600
    assert laptop.saved_settings() == {"key": "new"}


def test_a_full_disk_leaves_the_settings_as_they_were(settings, monkeypatch):
    def fill_the_disk(path, text, encoding):
        path.write_bytes(text[:3].encode())
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match=r"No space left.*settings\.json"):
        laptop.save_settings({"key": "new"})
    assert laptop.saved_settings() == {"key": "old"}
    assert list(settings.parent.iterdir()) == [settings]
