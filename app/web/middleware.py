"""What every request passes through: the key, the body, the hot routes, and the count."""

import hashlib
import hmac
from collections.abc import Callable, Iterable
from functools import partial
from time import perf_counter

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import large_json
from app.bodies import MAX_BODY
from app.costly import TooCostlyError
from app.logs import log
from app.metrics import Counter, Histogram
from app.service import Service
from app.web.admission import LARGE, SHED, SMALL_BODY, Claim, OverloadedError, SideThread, Turn
from app.web.route import Route, problem
from model_store.errors import InputError

ASSETS = "/docs/assets"
OPEN = ("/healthz", "/readyz", "/docs", "/openapi.json")  # these, and the assets, need no key

REQUESTS = Counter("feedmix_requests_total", "Requests answered.", "route", "status")
LATENCY = Histogram(
    "feedmix_request_seconds",
    "Time from a request's headers to its answer.",
    "route",
    (25e-6, 5e-5, 1e-4, 25e-5, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5),
)
_JSON = (b"content-type", b"application/json")
_ADVICE = {
    401: (b"www-authenticate", b"Bearer"),
    405: (b"allow", b"POST"),
    415: (b"accept-encoding", b"identity"),
    503: (b"retry-after", b"1"),
}
_dumps = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)

Answer = tuple[int, bytes]  # the status and the body
Headers = list[tuple[bytes, bytes]]


class Front:
    """Answers the hot routes itself, and hands the rest to FastAPI."""

    def __init__(self, api: ASGIApp, service: Service, routes: Iterable[Route]) -> None:
        self._api = api
        self._service = service
        self._routes = {route.path: route for route in routes}
        self._keys = [_digest(key.encode()) for key in service.settings.api_keys]
        self._side_thread, self._turn = SideThread(), Turn()
        for path in self._routes:  # a rate cannot see a counter's first step
            for status in ("200", "422", "500", "503"):
                REQUESTS.add(path, status, by=0)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._api(scope, receive, send)
        started, claim = perf_counter(), scope.get("claim") or Claim()
        try:
            name, status = await self._respond(scope, receive, send, claim)
        except ClientDisconnect:  # no one is left to answer, and the protocol has counted it
            return None
        finally:
            claim.release()
        return _count(name, status, started)

    def small_for(self, path: str) -> int:
        """The largest body that counts as small."""
        return self._routes[path].small if path in self._routes else SMALL_BODY

    def answer_whole(self, path: str, fields: Headers, body: bytes) -> Answer | None:
        """Answer a POST to a hot route here and now. None, or TooCostlyError, leaves it to
        `__call__`, which refuses a request or moves it off the event loop."""
        started, route, headers = perf_counter(), self._routes.get(path), dict(fields)
        if not route or len(body) > route.small or b"content-encoding" in headers:
            return None
        if not self._trusts(headers) or not self._turn.admits(len(body)):
            return None
        answer = self._answer(route, body, _dumps)
        _count(path, answer[0], started)
        return answer

    async def _respond(
        self, scope: Scope, receive: Receive, send: Send, claim: Claim
    ) -> tuple[str, int]:
        """Returns the route's name and the status."""
        path, headers = scope["path"], dict(scope["headers"])
        route, trusted = self._routes.get(path), self._trusts(headers)
        if not trusted and path not in OPEN and not path.startswith(f"{ASSETS}/"):
            status, body = 401, problem("send a valid key as Authorization: Bearer KEY")
        elif route:
            try:
                _check(scope, headers)
                request = await _read_body(receive, claim, route.small)
                answer = self._answer_at_once(route, request, claim)
                status, body = answer or await self._side_thread.run(
                    partial(self._answer, route, request, large_json.dumps)
                )
            except (HTTPException, OverloadedError) as error:
                status, body = _failure(route, error)
        else:
            scope["state"]["trusted"] = trusted
            status = await self._delegate(scope, receive, send)
            return getattr(scope.get("route"), "path", "other"), status
        await _send(send, status, body)
        return path if route else "other", status

    def _trusts(self, headers: dict[bytes, bytes]) -> bool:
        if not self._keys:
            return True
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        offered = _digest(key.strip())  # so that the time taken hides a key's length too
        matches = sum(hmac.compare_digest(offered, known) for known in self._keys)
        return matches > 0 and scheme.lower() == b"bearer"

    def _answer_at_once(self, route: Route, body: bytes, claim: Claim) -> Answer | None:
        """None for a request that is too large or too costly for the event loop."""
        if claim.budget is not LARGE:
            try:
                return self._answer(route, body, _dumps)
            except TooCostlyError:
                claim.grow(len(body), small=0)
        return None

    def _answer(self, route: Route, body: bytes, dumps: Callable[[object], bytes]) -> Answer:
        try:
            return 200, dumps(route.answer(self._service, body))
        except TooCostlyError:
            raise
        except Exception as error:
            return _failure(route, error)

    async def _delegate(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._api(scope, receive, note_status)
        except Exception:  # Starlette has sent its 500
            log.exception("A request failed.")
        return status


def _count(route: str, status: int, started: float) -> None:
    REQUESTS.add(route, str(status))
    LATENCY.observe(route, perf_counter() - started)


def _digest(key: bytes) -> bytes:
    return hashlib.blake2s(key).digest()


def _check(scope: Scope, headers: dict[bytes, bytes]) -> None:
    """What can be refused before the body is read."""
    if scope["method"] != "POST":
        raise HTTPException(405, f"{scope['path']} takes POST")
    if "shed" in scope:
        raise OverloadedError(scope["shed"])
    if headers.get(b"content-encoding", b"").lower() not in (b"", b"identity"):
        raise HTTPException(
            415, "the body is compressed; send plain JSON, with no Content-Encoding"
        )
    _check_size(int(headers.get(b"content-length", 0)))  # a chunked body declares none


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise HTTPException(413, f"the body is over the limit of {MAX_BODY // 2**20} MiB")


async def _read_body(receive: Receive, claim: Claim, small: int) -> bytes:
    chunks, size, more = [], 0, True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message["body"])
        size, more = size + len(chunks[-1]), message["more_body"]
        _check_size(size)
        claim.grow(size, small)
    return b"".join(chunks)


def _failure(route: Route, error: Exception) -> Answer:
    if isinstance(error, InputError):
        return 422, problem(str(error), error.field)
    if isinstance(error, HTTPException):
        return error.status_code, problem(error.detail)
    if isinstance(error, OverloadedError):
        SHED.add(error.reason)
        return 503, problem("the worker is overloaded; retry in a second")
    log.error("%s failed.", route.path, exc_info=error)
    return 500, problem("internal error")


def headers_of(status: int, body: bytes) -> Headers:
    headers = [_JSON, (b"content-length", b"%d" % len(body))]
    if status in _ADVICE:
        headers.append(_ADVICE[status])
    return headers


async def _send(send: Send, status: int, body: bytes) -> None:
    headers = headers_of(status, body)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
