from support import exposure

from abplatform.store.runs.assignments import assignments
from abplatform.store.totals.loading import load_totals


def test_a_conversation_that_is_exposed_again_makes_no_day_unit_that_the_results_lack(lab):
    run = lab.define(unit="day", assignment="external")
    lab.send(
        exposure("ana", "new", 1, session="long"),
        exposure("ana", "control", 25, session="long"),
        exposure("bo", "control", 1),
        exposure("bo", "new", 25),
    )
    with lab.database.read() as connection:
        found = assignments(connection, run)
    assert found == {("ana", "2025-09-01"): 1, ("bo", "2025-09-01"): 0, ("bo", "2025-09-02"): 1}
    assert sorted(found) == list(load_totals(lab.database, run, None).units)
