import queue

from abplatform.monitor.background import end_repeats, repeat


def test_a_woken_job_skips_its_pause_and_an_ended_one_runs_no_more():
    rounds = queue.Queue()
    wake = repeat(lambda: rounds.put("done"), 3600)
    try:
        assert rounds.get(timeout=30) == "done"
        wake()
        assert rounds.get(timeout=30) == "done"
    finally:
        end_repeats(30)
    assert rounds.empty()
