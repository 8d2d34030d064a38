"""uvicorn's HTTP/1.1, with what a service needs when no proxy buffers for it.

It declines upgrades without losing the body, limits headers, times out a request that never ends
or an answer that is never read, and admits a request before its body takes any memory.

A request that arrives whole in one read is first offered to `Front.answer_whole`, which spares it
a task, the messages of ASGI and a second write. So uvicorn is told of a request only once it has
been declined there, or the read has ended.
"""

import asyncio
import time
from functools import partial
from typing import Any, cast

import httptools
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from app.bodies import MAX_BODY
from app.costly import TooCostlyError
from app.metrics import Counter
from app.web.admission import LARGE, Claim, OverloadedError
from app.web.middleware import Front, headers_of
from app.web.route import problem

MAX_HEAD = 2**16  # bytes of the request line and the headers

UNFINISHED = Counter(
    "feedmix_unfinished_requests_total",
    "Requests that the caller `aborted` part-way, that `timed_out`, or whose answer lay `unread`.",
    "reason",
)
for _reason in ("aborted", "timed_out", "unread"):  # a rate cannot see a counter's first step
    UNFINISHED.add(_reason, by=0)


class Protocol(HttpToolsProtocol):
    """Leaves the app `scope["claim"]` to release, and `scope["shed"]` if there is no room."""

    def __init__(self, *args: Any, request_timeout: float, **options: Any) -> None:
        super().__init__(*args, **options)
        self._front, self._timeout = cast(Front, self.app), request_timeout
        self._whole: object = None  # the scope of the last request that arrived whole
        self._costly: object = None  # and of the last that proved too costly for the event loop
        self._head_bytes = 0  # since the last byte of a body, so trailers count too
        self._may_hold = False  # once in each read, so that a pipeline takes turns with others
        self._held: list[bytes] | None = None  # the body of a request that uvicorn has not seen
        self._read_timer: asyncio.TimerHandle | None = None
        self._write_timer: asyncio.TimerHandle | None = None
        self._unread = Claim()
        self._last_answer = self.loop.time()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._read_timer and not self._is_answered():
            UNFINISHED.add("aborted")
        self._stop_read_timer()
        self._stop_write_timer()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    # Reading

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        self._may_hold = self.cycle is None or self.cycle.response_complete
        try:
            self._feed(data)
            self._hand_over()
        except httptools.HttpParserError:
            return self._refuse(400, "not a valid HTTP/1.1 request")
        if self.scope is not self._whole:
            self._read_timer = self._read_timer or self.loop.call_later(self._timeout, self._expire)
        if self._head_bytes > MAX_HEAD:
            self._refuse(431, f"the headers are over the limit of {MAX_HEAD // 2**10} KiB")
        return None

    def _feed(self, data: bytes) -> None:
        """Java's client and `curl --http2` offer an upgrade to HTTP/2, which a server may ignore.
        httptools skips the body of such a request, so it is parsed again without the offer."""
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                method, version = self.parser.get_method(), self.parser.get_http_version().encode()
                if method == b"CONNECT":
                    raise httptools.HttpParserError from None
                lines = [b"%b %b HTTP/%b" % (method, self.url, version)]
                lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
                data = b"\r\n".join([*lines, b"", data[upgrade.args[0] :]])
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        if self._may_hold:
            self._may_hold, self._held = False, []
        else:
            super().on_headers_complete()

    def _answer_held(self) -> bool:
        """False, with nothing sent, if the request or the connection needs uvicorn's care."""
        parser = self.parser
        is_plain = parser.get_method() == b"POST" and parser.get_http_version() == "1.1"
        stays_open = parser.should_keep_alive() and time.monotonic() < self.deadline
        if self._held is None or self.flow.write_paused or not (is_plain and stays_open):
            return False
        path, body = self.url.decode("latin-1"), b"".join(self._held)
        try:
            answer = self._front.answer_whole(path, self.headers, body)
        except TooCostlyError:
            self._costly = self.scope
            return False
        if answer:
            self._write(*answer, self.server_state.default_headers)
            self._held, self._last_answer = None, self.loop.time()
        return answer is not None

    def _hand_over(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            try:
                super().on_headers_complete()
            except ValueError:  # its URL is not ASCII
                raise httptools.HttpParserError from None
            for part in held:
                self._pass_on(part)

    def _start_asgi_task(self, cycle: Any, app: Any) -> None:
        """Requests are read many at a time and then answered in turn, so each joins the queue
        here. Probes and metrics are GETs, and are never shed."""
        scope = cycle.scope
        if scope["method"] == "POST":
            declared = int(dict(scope["headers"]).get(b"content-length", 1))
            scope["claim"] = claim = Claim()
            try:
                size = declared if declared <= MAX_BODY else 1  # that one gets a 413
                small = 0 if scope is self._costly else self._front.small_for(scope["path"])
                claim.grow(size, small)
            except OverloadedError as error:
                scope["shed"] = error.reason
            if not cycle.keep_alive:
                app = partial(_close_after_upload, app, cycle)
        super()._start_asgi_task(cycle, app)

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if self._held is None:
            self._pass_on(body)
        else:
            self._held.append(body)

    def _pass_on(self, body: bytes) -> None:
        if "shed" not in self.scope:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._whole, self._head_bytes = self.scope, 0
            if self._read_timer:
                self._stop_read_timer()
            if not self._answer_held():
                self._hand_over()
                super().on_message_complete()

    def on_response_complete(self) -> None:
        """As uvicorn's, which would also set a new keep-alive timer for every request."""
        self._last_answer = self.loop.time()
        if self.cycle.body and self.cycle.response_complete:  # it was refused unread
            self.cycle.body = bytearray()
        if not self.transport.is_closing():
            self.flow.resume_reading()
            if self.pipeline:
                self._start_asgi_task(*self.pipeline.pop())

    def _is_in_head(self) -> bool:
        return self.cycle is None or self.cycle.scope is not self.scope

    def _is_answered(self) -> bool:
        return not self._is_in_head() and self.cycle.response_started

    def _close_if_idle(self) -> None:
        left = self._last_answer + self.timeout_keep_alive - self.loop.time()
        if left > 0 or self._read_timer or (self.cycle and not self.cycle.response_complete):
            self.timeout_keep_alive_task = self.loop.call_later(max(left, 1), self._close_if_idle)
        else:
            self.transport.close()

    def _expire(self) -> None:
        if not self._is_answered():
            UNFINISHED.add("timed_out")
        self._refuse(408, f"the request did not arrive whole within {self._timeout:g} seconds")

    def _refuse(self, status: int, message: str) -> None:
        self._stop_read_timer()
        if not self._is_answered():
            self._write(status, problem(message), [(b"connection", b"close")])
        self.transport.close()

    def _stop_read_timer(self) -> None:
        if self._read_timer:
            self._read_timer.cancel()
            self._read_timer = None

    # Writing

    def _write(self, status: int, body: bytes, headers: list[tuple[bytes, bytes]]) -> None:
        lines = [b"%b: %b\r\n" % header for header in [*headers, *headers_of(status, body)]]
        self.transport.write(b"".join([STATUS_LINE[status], *lines, b"\r\n", body]))

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread.take(LARGE, self.transport.get_write_buffer_size())
        self._write_timer = self.loop.call_later(self._timeout, self._abandon)

    def resume_writing(self) -> None:
        self._stop_write_timer()
        super().resume_writing()

    def _abandon(self) -> None:
        UNFINISHED.add("unread")
        self.transport.abort()

    def _stop_write_timer(self) -> None:
        self._unread.release()
        if self._write_timer:
            self._write_timer.cancel()
            self._write_timer = None


async def _close_after_upload(
    app: ASGIApp, cycle: Any, scope: Scope, receive: Receive, send: Send
) -> None:
    """Closing on a caller who is still writing would give them a broken pipe, not the refusal."""

    async def send_and_linger(message: Message) -> None:
        if not cycle.more_body or message["type"] != "http.response.body":
            return await send(message)
        await send({**message, "more_body": True})
        if not message.get("more_body") and not cycle.transport.is_closing():
            cycle.transport.write_eof()
            while cycle.more_body and not cycle.disconnected:
                await receive()
            cycle.disconnected = True
            cycle.transport.close()
        return None

    await app(scope, receive, send_and_linger)
