"""Where the routes get their models from: a saved file, or a replica of the workers."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol, TypeVar

from granulo.pipeline.previewing.previewer import Previewer
from granulo.pipeline.settings import ProcessorSettings

Result = TypeVar("Result")


class Served(NamedTuple):
    previewer: Previewer
    as_of: float  # when it was last known to be up to date, in seconds since 1970
    offset: int | None = None  # it has had all of its partition's records before this one


class Status(NamedTuple):
    streams: int
    loads: int
    as_of: float | None  # of the oldest stream
    lag: int = 0  # in offsets
    disagreements: int = 0


class ModelSource(Protocol):
    """Only the event loop's thread may use it, and its streams are whole whenever that yields."""

    is_ready: bool
    settings: ProcessorSettings  # that say how a request names its stream

    def find(self, name: str) -> Served | None: ...

    def two_names(self) -> list[str]:
        """Returns fewer if there are fewer streams."""

    def status(self) -> Status: ...

    async def follow(self) -> None:
        """Keep the models up to date, until this is cancelled."""


async def in_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    """Unlike asyncio's own threads, this one doesn't keep a stopped server from exiting."""
    future = Future[Result]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
