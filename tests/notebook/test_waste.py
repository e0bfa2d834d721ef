import pytest
from spending import spend
from support import call, saving

import abplatform
from abplatform.errors import InputError


def test_the_frames_add_up_to_the_bill_and_nothing_is_written(lab, url):
    spend(lab, users=2, days=3, team="<b>")
    waste = abplatform.open(url).waste(since="2025-09-02")
    with lab.database.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM ledger_sheets").scalar() == 0
    bill = lab.usage()["credits"] - lab.usage("day")[0]["credits"]
    for frame in (waste.parts(), waste.details(), waste.splits("team")):
        assert frame["credits"].sum() == pytest.approx(bill)
    assert waste.splits("team").loc["<b>", "output"] == waste.parts().loc["output", "credits"]
    assert waste.details().loc[("tool_results", "shell:test"), "tokens"] > 4 * 90_000
    assert waste.opportunities().loc["compress-output", "command"] in waste._repr_html_()
    with pytest.raises(InputError, match='Did you mean "team"'):
        waste.splits("teams")


def test_with_no_usage_the_frames_keep_their_columns(lab, url):
    lab.define()
    store = abplatform.open(url)
    for frame in (store.waste().opportunities(), store.results("test").direct()):
        assert frame.empty and "share" in frame
    assert "No model calls" in store.waste()._repr_html_()


def test_the_direct_saving_has_a_row_for_its_variant(lab, url):
    def work(user, _):
        of = {"session": "s", "thread": "main"}
        yield saving(user, 0.5, tokens=1000, scope="every_call", applied=False, **of)
        yield call(user, model="claude-sonnet-4-5", input_tokens=20_000, output_tokens=0, **of)

    lab.define()
    lab.enrol("control", 3, work)
    assert abplatform.open(url).results("test").direct().loc["new", "share"] == pytest.approx(0.05)
