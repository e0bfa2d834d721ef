from fastapi.testclient import TestClient
from support import call

from abplatform.analysis.planning.power import power
from abplatform.server.app import create_app
from abplatform.server.services import Services


def test_the_page_gives_the_recommendation_and_the_command_that_writes_it(lab):
    lab.send(*(call(f"u{n}", 1 + 24 * day, credits=1 + n * day % 7) for n in range(10) for day in range(7)))
    advice = power(lab.database, effect=0.02, share=0.3, with_horizons=False).recommendation
    http = TestClient(create_app(Services(lab.database)), headers=lab.bearer("viewer"))
    shown = http.get("/planner?effect=2&share=30").text
    assert advice.summary in shown and advice.ways_out[0] in shown
    assert "abplatform new KEY --effect 2% --share 30%</code>" in shown
