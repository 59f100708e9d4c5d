"""Ending tasks that would otherwise run for ever."""

import asyncio
import signal
from collections.abc import Coroutine

TIDY_SECONDS = 6  # for a cancelled task to clean up, as with a last commit of offsets


async def end(task: asyncio.Task[None]) -> None:
    """Cancel it until it ends, and raise what it failed with.

    Once is not enough: Kafka's clients swallow a cancellation that comes along with an answer.
    """
    while task.cancel():
        await asyncio.wait([task], timeout=TIDY_SECONDS)
    if not task.cancelled():
        task.result()


async def until_stopped(work: Coroutine[None, None, None]) -> None:
    """Run it until it ends, or until SIGTERM or SIGINT."""
    task, stopping = asyncio.create_task(work), asyncio.Event()
    task.add_done_callback(lambda _: stopping.set())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    await stopping.wait()
    await end(task)
