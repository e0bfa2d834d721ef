from itertools import islice

from abplatform import clock
from abplatform.simulation import demo
from abplatform.store.runs.stops import stop_by_hand


def test_the_replay_goes_on_after_a_stop_and_adds_nothing_to_the_stopped_comparison(lab, monkeypatch):
    for name, value in {"USERS": 25, "HISTORY_DAYS": 0, "FINISHED_DAYS": 1, "LIVE_DAYS": 3}.items():
        monkeypatch.setattr(demo, name, value)
    story = demo.Demo(lab.database, lab.folder, now=clock.now())
    story.fill_the_past()

    def totals(variant):
        cost = lab.results(demo.LIVE).variants[variant].metrics["credits_per_user_day"]
        return cost.numerator, cost.denominator, cost.control_numerator, cost.control_denominator

    steps = story.live_steps()
    list(islice(steps, 4))
    stop_by_hand(lab.database, demo.LIVE, "over-eager", reason="harm", actor="test", now=clock.now())
    stopped, other = totals("over-eager"), totals("selective")
    list(steps)
    assert all(stopped)
    assert totals("over-eager") == stopped
    assert all(after > before for before, after in zip(other, totals("selective"), strict=True))
