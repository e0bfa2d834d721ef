import pytest

from abplatform.analysis.explain.worth import worth_sentence
from abplatform.analysis.results import Worth
from abplatform.render.front_page.overview import saves_or_costs, saving_range


@pytest.mark.parametrize(
    ("saved", "shown"),
    [(1337, "$1,340"), (999.6, "$1,000"), (13.46, "$13"), (9.996, "$10"), (0.4321, "$0.43")],
)
def test_the_list_and_the_verdict_round_a_saving_alike(saved, shown):
    worth = Worth(dollars_per_month=-saved, low=-2 * saved, high=-saved, monthly_bill=10 * saved, days=7)
    assert f"saves about {shown} a month ({shown} to " in worth_sentence(worth)
    assert saves_or_costs(saved, saved, 2 * saved) == f"Saves {shown}"
    assert saving_range(saved, 2 * saved).startswith(f"between {shown} and ")
