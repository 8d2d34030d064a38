"""Work that repeats beside the requests."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from app.logs import log


@asynccontextmanager
async def every(seconds: float, work: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    """Repeat `work` while the block lasts, whatever it raises. A turn under way is finished."""
    done = asyncio.Event()

    async def repeat() -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(done.wait(), seconds)
                return
            try:
                await work()
            except Exception:
                log.exception("Background work failed.")

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        done.set()
        await task
