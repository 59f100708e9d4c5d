"""A Faust agent as its guide writes one: an event at a time, with default settings."""

import sys
import tempfile
from collections.abc import Callable
from typing import Any

import faust

Event = dict[str, Any]


def run(answer: Callable[[Event], Event]) -> None:
    broker, source, sink = sys.argv[1:]
    app = faust.App(
        sink, broker=f"kafka://{broker}", web_enabled=False, datadir=tempfile.mkdtemp(dir=".")
    )
    outputs = app.topic(sink)

    @app.agent(app.topic(source), name="answer")
    async def agent(events: faust.StreamT[Event]) -> None:
        async for key, event in events.items():
            await outputs.send(key=key, value=answer(event))

    faust.Worker(app, loglevel="warning").execute_from_commandline()


if __name__ == "__main__":
    run(lambda event: event)
