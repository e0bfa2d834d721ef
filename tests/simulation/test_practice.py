"""What `tutorial` and `simulate` refuse. The tutorials' tests cover what they make."""

from abplatform.store.db import shared_settings


def label_as_simulated(lab, days_worked=0):
    with lab.database.write() as connection:
        shared_settings.write(connection, "simulated", "yes")
        shared_settings.write(connection, "simulated_days", str(days_worked))


def test_simulated_usage_never_enters_a_real_database(lab, cli):
    done = cli("simulate")
    assert (done.code, lab.events()) == (1, [])
    assert "is not a practice database" in done.err


def test_simulating_outside_a_practice_folder_leaves_no_database(cli, tmp_path):
    assert "not a practice folder" in cli("simulate").err
    assert not list(tmp_path.glob("*.db"))


def test_the_team_cannot_work_in_the_future_or_for_nothing(lab, cli):
    label_as_simulated(lab, days_worked=100_000)
    assert "cannot work in the future" in cli("simulate").err
    assert "less than 100%" in cli("simulate", "--saving", "100%").err
    assert lab.events() == []


def test_a_folder_that_has_files_is_left_alone(cli, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    assert "exists already" in cli("tutorial", ".").err
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_setting_that_would_send_practice_data_elsewhere_is_refused(lab, cli, tmp_path):
    assert "ABPLATFORM_DATABASE_URL is set" in cli("tutorial", "practice").err
    assert not (tmp_path / "practice").exists()
