"""Keeping costly work out of the way of the small requests on the event loop."""

import threading
import time
from collections.abc import Callable

_PAUSE = 0.002  # seconds

_loops: dict[int, Callable[[], bool]] = {}  # by thread: whether it has requests in hand


class TooCostlyError(Exception):
    """The request is to be answered again, on the thread for large ones."""


def guard_this_thread(is_busy: Callable[[], bool]) -> None:
    _loops[threading.get_ident()] = is_busy


def leave_the_loop() -> None:
    """Call it before costly work, and before the request has left any trace.

    It does nothing on the thread for large requests, or in a program that ranks in its own process.
    """
    if threading.get_ident() in _loops:
        raise TooCostlyError


def give_way() -> None:
    """Call it between short pieces of costly work that holds the GIL.

    A small request hands over the GIL at each kernel and system call, and then waits to get it
    back. So the thread for large ones pauses if the loop has any in hand.
    """
    if threading.get_ident() not in _loops and any(is_busy() for is_busy in _loops.values()):
        time.sleep(_PAUSE)
