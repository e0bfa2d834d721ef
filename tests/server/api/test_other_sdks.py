"""GrowthBook's real SDKs, and the TypeScript example, against a real server."""

import json
import subprocess

import pytest
from growthbook import GrowthBook
from senders import exposed
from support import ROOT, Server, day_from_now, free_port, node_modules, user_with, wait_for

from abplatform import Client
from abplatform.flags.hashing import bucket

IN_NEW = next(f"u{n}" for n in range(99) if bucket("test:1:", f"u{n}") >= 5000)
CONTEXTS = [
    {
        "id": ["user-{}", "山田{}", "u😀{}", "Zoë{}", "Zoe\u0308{}", "{}"][n % 6].format(n),
        "session": f"s{n}",
        "surface": ["cli", "app", "web"][n % 7 % 3],
        "seats": [1, "2", 3][n % 5 % 3],
    }
    | (
        {"version": ["1.9.9", "1.10.0", "v1.12.3", "2.0.0-rc.1", "2.0.0", "latest"][n % 11 % 6]}
        if n % 13
        else {}
    )
    for n in range(5000)
]
for n, context in enumerate(CONTEXTS):
    context["day"] = ["2025-08-31", "2025-09-01", "2025-09-02", "2025-10-30", "soon"][n % 17 % 5]
    context["user_day"] = f"{context['id']}:{context['day']}"
KEYS = [
    "split",
    "targeted",
    "sessions",
    "shipped",
    "scheduled",
    "ended",
    "test",
    "layered",
    "listed",
    "given",
    "days",
]
GROWTHBOOK_JS = """
const [library, apiHost, clientKey, keys] = process.argv.slice(1);
const { GrowthBook } = require(library);
(async () => {
  const client = new GrowthBook({ apiHost, clientKey });
  await client.init();
  const answers = [];
  for (const context of JSON.parse(require("fs").readFileSync(0, "utf8"))) {
    await client.setAttributes(context);
    answers.push(keys.split(",").map((key) => ({ ...client.evalFeature(key), key })).map((r) => [r.value, r.experiment?.key === r.key]));
  }
  console.log(JSON.stringify(answers));
})();
"""


def define_flags(lab):
    lab.define("split", variants="{a: {weight: 1}, b: {weight: 2}, c: {weight: 4}}", rollout="33.3%", run=3)
    lab.define("targeted", targeting='{surface: [cli, app], seats: [1, 2], version: ">=1.10 <2"}')
    lab.define("sessions", unit="session", primary="credits_per_session")
    lab.define(
        "shipped", variants="{on: {value: true}, off: {value: false}}", ship="off", targeting="{surface: cli}"
    )
    lab.define("scheduled", start="2099-01-01")
    lab.define("ended", end="2025-09-05")
    lab.define(variants="[control, new, other]")
    lab.stop("new")
    lab.define("layered", layer="{name: tools, share: [20%, 70%]}")
    people = json.dumps([context["id"] for context in CONTEXTS[::17]], ensure_ascii=False)
    lab.define(
        "listed", targeting=f"{{user: {people}, surface: [cli, app]}}", layer="{name: a, share: [0%, 80%]}"
    )
    lab.define("given", targeting=f"{{user: {people}}}", ship="new")
    lab.define("days", unit="day", rollout="80%", layer="{name: days, share: [10%, 90%]}")
    lab.define("holdout", holdout="true", variants="{out: {weight: 1}, in: {weight: 9}}")


def answers_of_ofrep(lab, server):
    headers, answers = lab.bearer("flags"), []
    for context in CONTEXTS:
        body = {"context": context | {"targetingKey": context["id"]}}
        flags = {
            flag["key"]: flag
            for flag in server.http.post("/ofrep/v1/evaluate/flags", json=body, headers=headers).json()[
                "flags"
            ]
        }
        answers.append([[flags[key]["value"], flags[key]["reason"] == "SPLIT"] for key in KEYS])
    assert [len({str(answer[n]) for answer in answers}) for n in range(len(KEYS))] == [
        4,
        3,
        3,
        2,
        1,
        1,
        3,
        3,
        3,
        2,
        3,
    ]
    return answers


def test_growthbook_for_python_ofrep_and_our_client_agree(lab):
    define_flags(lab)
    with (
        Server(lab.root) as server,
        Client(server.url, lab.key("flags"), telemetry=False, startup_seconds=30) as ours,
    ):
        theirs = GrowthBook(api_host=server.url, client_key=lab.key("flags"))
        theirs.load_features()
        for context, expected in zip(CONTEXTS, answers_of_ofrep(lab, server), strict=True):
            theirs.set_attributes(dict(context))
            found = {key: theirs.eval_feature(key) for key in KEYS}
            assert [
                [r.value, bool(r.experiment) and r.experiment.key == key] for key, r in found.items()
            ] == expected, context
            values = [
                ours.flag(key, context["id"], session=context["session"], attributes=context) for key in KEYS
            ]
            assert values == [value for value, _ in expected]
        theirs.destroy()


def test_growthbook_for_javascript_agrees_with_ofrep(lab):
    library = node_modules() / "@growthbook/growthbook"
    define_flags(lab)
    with Server(lab.root) as server:
        command = ["node", "-e", GROWTHBOOK_JS, library, server.url, lab.key("flags"), ",".join(KEYS)]
        assert json.loads(
            subprocess.check_output(command, input=json.dumps(CONTEXTS).encode())
        ) == answers_of_ofrep(lab, server)


def test_a_stop_streams_to_growthbook_and_its_key_must_be_a_flags_key(lab):
    lab.define()
    with Server(lab.root) as server:
        tracked = []
        theirs = GrowthBook(
            api_host=server.url,
            client_key=lab.key("flags"),
            attributes={"id": IN_NEW},
            streaming=True,
            on_experiment_viewed=lambda experiment, result, **_: tracked.append(
                (experiment.key, experiment.phase, result.key)
            ),
        )
        assert (theirs.get_feature_value("test", None), tracked) == ("new", [("test", "1", "new")])
        lab.stop()
        wait_for(lambda: theirs.get_feature_value("test", None) == "control")
        theirs.destroy()
        for path in ("/api/features", "/sub"):
            assert [
                server.http.get(f"{path}/{key}").status_code for key in ("abp_no", lab.key("client"))
            ] == [401, 403]
        for path in ("/v1/flags", "/v1/flags/stream"):
            assert [server.http.get(path, headers=h).status_code for h in ({}, lab.bearer("viewer"))] == [
                401,
                403,
            ]


@pytest.fixture
def typescript_client(tmp_path):
    options = ["--strict", "--target", "es2022", "--module", "nodenext", "--lib", "es2022,dom"]
    source = ROOT / "examples/abplatform.ts"
    subprocess.run([node_modules() / ".bin/tsc", *options, "--outDir", tmp_path, source], check=True)


def test_the_typescript_client_keeps_what_is_shipped_when_its_answers_are_stale(lab, typescript_client):
    script = """
const { Client } = require("./abplatform.js");
(async () => {
  const [url, key, user] = process.argv.slice(1);
  const client = new Client(url, key);
  const session = await client.session(user);
  while (!session.flag("test", "")) await session.refresh();
  const show = (session) => console.log(session.flag("test", "own"), session.flag("shipped", "own"));
  show(session);
  fetch = () => Promise.reject(new Error("the server is away"));
  const later = Date.now() + 301_000;
  Date.now = () => later;
  show(session);
  show(await client.session(user));
})();
"""
    lab.define()
    lab.define("shipped", ship="new")
    with Server(lab.root) as server:
        command = ["node", "-e", script, server.url, lab.key("client"), IN_NEW]
        assert subprocess.check_output(command, text=True, timeout=60) == "new new\nown new\nown new\n"


def test_the_typescript_client_keeps_a_conversations_day(lab, typescript_client):
    script = """
const { Client } = require("./abplatform.js");
(async () => {
  const [url, key, user, yesterday] = process.argv.slice(1);
  const [client, real, asked] = [new Client(url, key), fetch, []];
  const open = async (context) => {
    const session = await client.session(user, context);
    while (!session.flag("test", "")) await session.refresh();
    return session;
  };
  const sessions = [await open({ session: "a", day: yesterday }), await open({ session: "a" }), await open({ session: "b" })];
  fetch = (url, request) => (asked.push(JSON.parse(request.body).context?.day), real(url, request));
  await sessions[2].refresh();
  console.log(JSON.stringify([...sessions.map((each) => [each.day, each.flag("test", "")]), asked.find(Boolean)]));
  await client.flush(30000);
})();
"""
    lab.define(unit="day")
    user, yesterday, today = user_with({-1: "new", 0: "control"}), day_from_now(-1), day_from_now(0)
    with Server(lab.root) as server:
        command = ["node", "-e", script, server.url, lab.key("client"), user, yesterday]
        shown = json.loads(subprocess.check_output(command, timeout=60))
    assert shown == [[yesterday, "new"], [yesterday, "new"], [today, "control"], today]
    assert exposed(lab, "session, matches_hash") == [(f"{yesterday}/a", True), (f"{today}/b", True)]


def test_the_typescript_client_exposes_batches_retries_and_hears_of_a_stop(lab, typescript_client):
    script = """
const { Client } = require("./abplatform.js");
const lines = require("readline").createInterface({ input: process.stdin })[Symbol.asyncIterator]();
(async () => {
  const client = new Client(process.argv[1], process.argv[2]);
  const session = await client.session(process.argv[3]);
  await client.session("never-asks");
  while (session.flag("test", "") === "") await new Promise((resolve) => setTimeout(resolve, 50));
  console.log(session.flag("test", ""), session.flag("unknown", "fallback"));
  await lines.next();
  for (let n = 0; n < 1200; n++) session.record({ type: "model_call", credits: 1 });
  session.saving("test", 419.6, { scope: "from_here", applied: true });
  console.log(await client.flush(500));
  while (session.flag("test", "") !== "control") await new Promise((resolve) => setTimeout(resolve, 50));
  process.exit((await client.flush(30000)) ? 0 : 1);
})();
"""
    lab.define()
    port = free_port()
    with Server(lab.root, port=port) as server:
        command = ["node", "-e", script, server.url, lab.key("client"), IN_NEW]
        node = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert node.stdout.readline() == "new fallback\n"
    print(file=node.stdin, flush=True)
    assert node.stdout.readline() == "false\n"
    with Server(lab.root, port=port):
        lab.stop()
        node.communicate(timeout=60)
    assert [(e.name, e.value, e.kind) for e in lab.events() if e.ok] == [("test", 420, "from_here")]
    assert (node.returncode, lab.units(), lab.value("credits_per_session")) == (
        0,
        {"control": 0, "new": 1},
        1200,
    )
