"""Real clients, and callers that stall, hang up or send too much."""

import gzip
import http.client
import json
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from app.bodies import MAX_BODY
from app.web.admission import LARGE, SMALL, SMALL_BODY
from model_store.registry.store import Store
from tests.models import two_leaf_model
from tests.servers import Server, eventually

NOBODY = b'{"features": null}'
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
UNFINISHED = "feedmix_unfinished_requests_total"


@pytest.fixture(scope="module")
def hasty(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("models"))
    store.promote(store.publish(two_leaf_model()))
    flags = "--request-timeout", 1, "--keep-alive", 1
    with Server("--store", store.location, *flags) as server:
        yield server


def head(length, more=b"", path=b"/policy"):
    return b"POST %b HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n%b\r\n" % (path, length, more)


def sent(server, data):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    connection.sendall(data)
    return connection


def answer_on(connection):
    answer = http.client.HTTPResponse(connection)
    answer.begin()
    answer.read()
    return answer


def in_flight(server, size):
    return server.metric("feedmix_in_flight_ratio", size=size)


def test_the_default_client_of_java_is_answered(server):
    java = shutil.which("java") or pytest.skip("Java is not on the PATH")
    source = Path(__file__).with_name("Client.java")
    command = [java, "-XX:TieredStopAtLevel=1", source, f"{server.url}/policy", NOBODY]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == [f"200 {server.post('/policy', NOBODY).text}"] * 3


def test_curl_is_answered_when_it_offers_http2(server):
    curl = shutil.which("curl") or pytest.skip("curl is not on the PATH")
    command = [curl, "-s", "--noproxy", "*", "--http2", "-d", NOBODY, f"{server.url}/policy"]
    assert subprocess.check_output(command) == server.post("/policy", NOBODY).content


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        (b"/policy", NOBODY, 200),
        (b"/policy?x=1", NOBODY, 200),
        (b"/policy", b"{nothing}", 422),
        (b"/nowhere", NOBODY, 404),
        ("/pölicy".encode(), NOBODY, 400),
    ],
)
def test_a_request_gets_one_answer_whether_it_is_read_whole_or_in_parts(server, path, body, status):
    request, answers = head(len(body), path=path) + body, set()
    for cut in (len(request), len(request) - 1, 10):
        with sent(server, request[:cut]) as connection:
            server.get("/healthz")  # so that the first part is read alone
            connection.sendall(request[cut:])
            answer = http.client.HTTPResponse(connection)
            answer.begin()
            answers.add((answer.status, *sorted(answer.headers.keys()), answer.read()))
    assert [answer[0] for answer in answers] == [status]


def test_an_offer_to_upgrade_is_ignored_wherever_the_packets_end(server):
    request = head(len(NOBODY), UPGRADE) + NOBODY
    with sent(server, b"") as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for cut in range(1, len(request), 3):
            connection.sendall(request[:cut])
            server.get("/healthz")  # so that the first part is read alone
            connection.sendall(request[cut:])
            assert answer_on(connection).status == 200
        connection.sendall(request * 2 + head(len(NOBODY), b"Connection: close\r\n") + NOBODY)
        with connection.makefile("rb") as answers:
            assert answers.read().count(b"HTTP/1.1 200") == 3


def test_a_compressed_body_is_told_so(server):
    headers = {"Content-Encoding": "gzip"}
    answer = server.http.post("/policy", content=gzip.compress(NOBODY), headers=headers)
    assert (answer.status_code, answer.headers["accept-encoding"]) == (415, "identity")
    assert "compressed" in answer.json()["error"]


def test_an_aborted_upload_is_no_refusal(server):
    refused = server.metric("feedmix_requests_total", status="422")
    aborted = server.metric(UNFINISHED, reason="aborted")
    sent(server, head(100) + b"{").close()
    eventually(lambda: server.metric(UNFINISHED, reason="aborted") == aborted + 1)
    assert server.metric("feedmix_requests_total", status="422") == refused
    assert in_flight(server, "small") == 0


@pytest.mark.parametrize("before", [b"", b"Transfer-Encoding: chunked\r\n\r\n0\r\n"], ids=len)
def test_headers_or_trailers_without_end_are_refused(server, before):
    with sent(server, b"POST /policy HTTP/1.1\r\n%bLong: " % before + b"x" * 66_000) as connection:
        assert answer_on(connection).status == 431


@pytest.mark.parametrize("start", [b"POST /pol", head(100), head(MAX_BODY) + b"{"], ids=len)
def test_a_request_that_stalls_times_out(hasty, start):
    with sent(hasty, start) as connection:
        assert answer_on(connection).status == 408
        assert connection.recv(1) == b""
    eventually(lambda: in_flight(hasty, "small") == in_flight(hasty, "large") == 0)


def test_a_connection_that_says_nothing_is_closed(hasty):
    with sent(hasty, b"") as connection:
        assert connection.recv(1) == b""


def test_an_answer_that_is_never_read_is_dropped(hasty):
    scores = {f"s{n}": [n / 7] * 10_000 for n in range(32)}
    recipe = {"objectives": {name: {"alpha": 1 / 3} for name in scores}}
    body = {"ids": [*range(10_000)], "scores": scores, "recipe": recipe, "explain": True}
    body = json.dumps(body).encode()
    with sent(hasty, head(len(body), path=b"/fuse") + body):
        eventually(lambda: hasty.metric(UNFINISHED, reason="unread"))
    eventually(lambda: in_flight(hasty, "large") == 0)


@pytest.mark.parametrize(
    ("budget", "size", "spared"), [(LARGE, MAX_BODY, 100), (SMALL, SMALL_BODY, SMALL_BODY + 1)]
)
def test_a_full_budget_sheds_its_own_size_of_request_and_no_other(server, budget, size, spared):
    with ExitStack() as stalled:
        for _ in range(budget.limit // size):
            stalled.enter_context(sent(server, head(size)))
        eventually(lambda: in_flight(server, budget.name) == 1)
        shed = server.metric("feedmix_shed_total", reason=budget.name)
        body = NOBODY.ljust(size)
        for content, headers in ((body, {}), (iter([body]), {}), (body, {"Connection": "close"})):
            answer = server.http.post("/policy", content=content, headers=headers)
            assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
        with sent(server, head(size, b"Connection: close\r\n") + body) as connection:
            assert answer_on(connection).status == 503  # it was not cut off while it wrote
        assert server.metric("feedmix_shed_total", reason=budget.name) == shed + 4
        assert server.post("/policy", NOBODY.ljust(spared)).status_code == 200
        assert server.get("/readyz").status_code == 200
    eventually(lambda: in_flight(server, budget.name) == 0)
    assert server.post("/policy", body).status_code == 200


def test_large_and_small_requests_at_once_each_get_their_own_answer(server):
    def ask(age):
        body = json.dumps({"features": {"age": age, "city": "x"}}).encode()
        return server.ask("/policy", body.ljust(SMALL_BODY + age % 2))

    alone = [ask(age) for age in range(60)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(60))) == alone


def test_a_small_but_costly_request_counts_as_large_and_is_recorded_once(server):
    page = {"ids": [*range(2000)], "scores": {"s": [*range(2000)]}, "features": None}
    page |= {"recipe": {"objectives": {"s": {}}}, "categories": [["games"]] * 2000}
    long, oddly_tagged = {"size": 1000}, {"categories": [[f"tag {n}"] for n in range(2000)]}
    pages = server.metric("feedmix_pages_total")
    for more in (long, oddly_tagged):
        assert server.ask("/rank", page | more)["ids"][:2] == [1999, 1998]
    assert server.metric("feedmix_pages_total") == pages + 2
    with ExitStack() as stalled:
        for _ in range(LARGE.limit // MAX_BODY):
            stalled.enter_context(sent(server, head(MAX_BODY)))
        eventually(lambda: in_flight(server, "large") == 1)
        answers = [server.post("/rank", page | more) for more in (long, oddly_tagged, {})]
    assert [answer.status_code for answer in answers] == [503, 503, 200]
    eventually(lambda: in_flight(server, "large") == 0)


STICKY = """
import time
from app.web import watchdog
from app.web.routes import policy
from feedmix.cli.main import main

watchdog.STUCK = 3.0
policy.loads = lambda body: time.sleep(999)
if __name__ == "__main__":
    main()
"""


def test_a_worker_whose_loop_is_stuck_is_replaced(store, serve, tmp_path):
    (tmp_path / "sticky.py").write_text(STICKY)
    program = sys.executable, tmp_path / "sticky.py", "serve"
    server = serve("--store", store.location, "--workers", 2, program=program)
    with sent(server, head(len(NOBODY)) + NOBODY) as connection:
        assert connection.recv(1) == b""
    eventually(lambda: server.output().count("Started server process") >= 3)
    assert "in <lambda>" in server.output()
    assert server.get("/readyz").status_code == 200
