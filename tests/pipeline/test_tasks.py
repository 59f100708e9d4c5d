import asyncio
from contextlib import suppress

import pytest

from granulo.pipeline import tasks


def ended(work):
    async def run():
        task = asyncio.create_task(work)
        await asyncio.sleep(0)
        await asyncio.wait_for(tasks.end(task), 10)
        return task

    return asyncio.run(run())


def test_a_task_that_swallows_a_cancellation_still_ends(monkeypatch):
    async def deaf_once():
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    monkeypatch.setattr(tasks, "TIDY_SECONDS", 0.01)
    assert ended(deaf_once()).cancelled()


def test_a_task_has_time_to_clean_up_and_its_failure_is_raised():
    async def fails_last():
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.05)
            raise ValueError("the last commit")

    with pytest.raises(ValueError, match="the last commit"):
        ended(fails_last())
