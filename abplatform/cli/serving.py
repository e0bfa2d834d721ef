"""Commands that run a server."""

import os
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from abplatform import clock
from abplatform.cli import context

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 for any free one.")]


def serve(
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Processes that answer requests.")] = 1,
) -> None:
    """Serve flags, ingest and the dashboard, and run the kill switch."""
    _prepare_the_process()
    from abplatform.config.settings import load_settings
    from abplatform.server.processes import serving
    from abplatform.store.access import link_for_first_start

    settings = load_settings()
    with serving.listen(host, port) as listener, context.database(sets_time_zone=True) as database:
        address = serving.address_of(listener)

        def announce() -> None:
            print(f"Serving on {address}", flush=True)
            if link := link_for_first_start(database, person=context.actor(), now=clock.now()):
                print(f"Sign in with this link, which works once: {link.url(address)}", flush=True)
            else:
                print("To sign in, run: abplatform keys link --role admin", flush=True)

        serving.serve(database, listener, settings, workers=workers, on_ready=announce)


def demo(host: Host = DEFAULT_HOST, port: Port = DEFAULT_PORT) -> None:
    """Try it on a simulated team, in a temporary database, and watch a harmful variant get stopped."""
    print("Simulating three weeks of a team that uses a coding agent ...", flush=True)
    _prepare_the_process()
    from abplatform.config.settings import Settings
    from abplatform.server.processes import serving
    from abplatform.simulation.demo import LIVE, Demo
    from abplatform.store.access import create_key, create_link
    from abplatform.store.opening import open_database

    with (
        serving.listen(host, port) as listener,
        TemporaryDirectory(prefix="abplatform-demo-") as directory,
        open_database(url := f"sqlite:///{directory}/demo.db") as database,
    ):
        story = Demo(database, Path(directory), now=clock.now())
        story.fill_the_past()
        address = serving.address_of(listener)

        ending = threading.Event()
        replay = threading.Thread(target=story.replay, args=(ending,), daemon=True)

        def announce() -> None:
            replay.start()
            link = create_link(database, "admin", person=context.actor(), now=clock.now()).url(address)
            print(
                f"Serving simulated data on {address}\n"
                f"Sign in with this link, which works once: {link}\n"
                f"Or with this key: {create_key(database, 'demo', 'admin', now=clock.now())}\n"
                f"Watch {LIVE}: its days are replaying, and one variant does harm. Ctrl+C ends the demo.",
                flush=True,
            )

        # Built without the environment, so that no real receiver hears of simulated harm.
        settings = Settings.model_construct(database_url=url, experiments=Path(directory))
        serving.serve(database, listener, settings, workers=1, on_ready=announce)
        ending.set()
        replay.join()


def _prepare_the_process() -> None:
    # Before numpy is imported: the idle threads of OpenBLAS spin, and take cores from the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from abplatform.server.processes.serving import log_to_the_terminal

    log_to_the_terminal()
