import pandas as pd
import pytest
from support import on_both_databases

from abplatform.errors import InputError
from abplatform.notebook.reader import from_frame
from abplatform.render.import_account import account


def table(columns, *rows):
    return f"time,user,{columns}\n" + "".join(
        f"2026-03-14T08:0{n}:00Z,kim,{row}\n" for n, row in enumerate(rows)
    )


@pytest.mark.parametrize(
    ("columns", "cells", "unread"),
    [
        ("cost_usd,tool_cost_usd", "1,0.25", "tool_cost_usd"),
        ("cost_usd,webSearchFee", "1,$0.25", "webSearchFee"),
        ("model,input_tokens,spend", "gpt-5,900,0.25", "spend"),
        ("model,input_tokens,usage.details.cached_tokens", "gpt-5,900,800", "usage.details.cached_tokens"),
        ("model,output_tokens,thoughts_tokens", "gpt-5,900,800", "thoughts_tokens"),
        ("model,input_tokens,total_tokens", "gpt-5,900,1700", "total_tokens"),
        ("model,input_tokens,web_search_requests", "gpt-5,900,2", "web_search_requests"),
        ("model,input_tokens,extra", 'gpt-5,900,"{""cached_tokens"": 800}"', "extra"),
        ("credits,tokens_prompt", "1,900", "tokens_prompt"),
        ("credits,currency", "1,EUR", "currency"),
    ],
)
def test_unread_cost_or_tokens_stop_an_import_until_they_are_answered_for(lab, columns, cells, unread):
    with pytest.raises(InputError, match=f"usage.csv:2: .*--ignore {unread}"):
        lab.import_text(table(columns, cells))
    assert lab.usage()["users"] == 0
    assert lab.import_text(table(columns, cells), ignored=[unread]).new_events == 1


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("cost_usd,tool_cost_usd", "1,0.00"),
        ("credits,cost_usd", "25,0.25"),
        ("cost_usd,input_cost,output_cost", "1,0.25,0.75"),
        ("credits,cost_center,max_tokens,price_per_million,time_to_first_token", "1,4711,900,3,0.4"),
        ("model,input_tokens,output_tokens,reasoning_tokens,total_tokens", "gpt-5,900,50,20,950"),
        ("credits,total_tokens,currency", "1,950,usd"),
    ],
)
def test_columns_that_add_nothing_get_no_question(lab, columns, cells):
    assert lab.import_text(table(columns, cells)).new_events == 1


def test_rows_that_where_leaves_out_get_no_question(lab):
    assert lab.import_text(table("credits,fee,team", "1,0,a", "1,5,b"), where={"team": ["a"]}).new_events == 1


def test_thousands_of_tokens_beside_a_decimal_point_are_not_read_as_units(lab):
    with pytest.raises(InputError, match=r'"9.000" seems to separate thousands'):
        lab.import_text(table("cost_usd,input_tokens", "0.07,9.000").replace(",", ";"))


def test_a_mapped_cost_must_say_its_unit(lab):
    with pytest.raises(InputError, match=r'"spend" does not say its unit\. Pass --cost-unit'):
        lab.import_text(table("spend", "0.75"), columns={"credits": "spend"})


@on_both_databases
def test_the_account_adds_up_to_the_file(lab):
    lab.import_text(table("id,credits", "a,1"), "earlier.csv")
    rows = ["a,1,x,9,,", "b,2,x,9,,", "c,4,y,9,,", "d,8,x,9,,many", "e,,x,,gpt-5,80000", "f,,x,,unknown,5"]
    imported = lab.import_text(
        table("id,net,team,gross_amount,model,input_tokens", *rows),
        columns={"credits": "net"},
        cost_unit="credits",
        where={"team": ["x"]},
        skip_bad_rows=True,
    )
    assert list(account(imported))[-8:] == [
        "The file's cost adds up to 15.00 credits:",
        "  2.00 stored now",
        "  4.00 in 1 row that --where leaves out",
        "  8.00 in 1 row that --skip-bad-rows leaves out",
        "  1.00 already stored, or repeated in the file",
        'The column "gross_amount" holds another 27.00, which --map credits leaves out.',
        "New usage with no cost was priced from its tokens, at 10.00 credits.",
        "New events whose cost is unknown: 1. They never count as 0.",
    ]


def test_a_frame_gets_the_question_in_its_own_keywords():
    frame = pd.DataFrame({"user": ["kim"], "variant": ["a"], "cost_usd": [1.0], "tool_cost": [0.5]})
    answers = (
        r'columns=\{"credits": "cost_usd\+tool_cost"\} and cost_unit\. If not, pass ignore=\["tool_cost"\]\.'
    )
    with pytest.raises(InputError, match=answers):
        from_frame(frame, variants=["a", "b"])
    from_frame(frame, variants=["a", "b"], ignore=["tool_cost"])
