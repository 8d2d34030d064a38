"""The backends, through the mirror that a worker keeps of one."""

import json
import re
import shlex
import struct
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import pytest

from app.histograms import mirror as mirrors
from app.histograms.backend import MemoryBackend, Name, Sample, Scope, UnreachableError
from app.histograms.buffer import Buffer
from app.histograms.mirror import LOSSES, Mirror
from app.histograms.redis_backend import RedisBackend, check_url
from model_store.errors import InputError
from model_store.recipe.tally import count_of, tally_of
from tests.redis_servers import RedisServer, redis_cluster
from tests.servers import eventually

LIKE, DAY, PASSWORD = Name("like"), 86_400, "p@ss/w#rd"


@pytest.fixture(scope="module")
def shared_redis():
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis(shared_redis):
    shared_redis.client.flushall()
    return shared_redis


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda url, window=DAY, cap=9, **options: stack.enter_context(
            closing(RedisBackend(url, window, cap, **options))
        )


@pytest.fixture(params=["memory", "redis"])
def new_backend(request, redis, connect):
    return MemoryBackend if request.param == "memory" else lambda *args: connect(redis.url, *args)


def sync(mirror, scores=(), names=(LIKE,), requests=1):
    buffer = Buffer()
    for part in np.array_split(np.array(scores, float), requests):
        buffer.add(names, part)
    mirror.sync(buffer)
    return {name: view.percentiles.values for name, view in mirror.views.items()}


def check_two_workers_agree(connect, *urls):
    one, two = (Mirror(connect(url)) for url in urls)
    batches = np.random.default_rng(0).lognormal(size=(6, 2, 5000))
    for first, second in batches:
        sync(one, first), sync(two, second)
    for mirror in (one, two) * 2:
        assert sync(mirror) == {LIKE: batches.size}
    asked = np.quantile(batches, [0.1, 0.5, 0.9])
    found = [mirror.views[LIKE].percentiles.of(asked).tolist() for mirror in (one, two)]
    assert found[0] == found[1] == pytest.approx([0.1, 0.5, 0.9], abs=0.001)


@pytest.mark.parametrize("program", ["redis-server", "valkey-server"])
@pytest.mark.parametrize("tls", [False, True])
def test_workers_agree_with_a_password_and_tls(connect, program, tls):
    with RedisServer(program, PASSWORD, tls) as server:
        check_two_workers_agree(connect, server.url, server.url)


@pytest.mark.parametrize(
    "cluster", [{"size": 3}, {"size": 1, "program": "valkey-server", "tls": True}]
)
def test_workers_agree_through_any_node_of_a_cluster(connect, cluster):
    with redis_cluster(password=PASSWORD, **cluster) as nodes:
        check_two_workers_agree(connect, nodes[0].url, nodes[-1].url)
        backend = connect(nodes[len(nodes) // 2].url)
        backend.reset(Scope())
        assert backend.index().revisions == {}


def test_an_untrusted_certificate_and_a_wrong_password_are_refused(connect):
    with RedisServer(password="right", tls=True) as server:
        with pytest.raises(UnreachableError, match="certificate"):
            connect(server.url.partition("?")[0]).index()
        with pytest.raises(UnreachableError, match="password") as refusal:
            connect(server.url.replace("right", "hunter2")).index()
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:6379",
        "http://:hunter2@127.0.0.1",
        "redis://:hunter2/x@127.0.0.1",
        "redis://user:12#hunter2@127.0.0.1",
        "redis://:hunter2@127.0.0.1?no_such_option=1",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError, match="--redis-url must be like") as refusal:
        check_url(url)
    assert "hunter2" not in str(refusal.value)


def test_scores_leave_the_window_oldest_first(new_backend):
    mirror = Mirror(new_backend(3, 9))
    assert sync(mirror, [1] * 2000) == {LIKE: 2000}
    time.sleep(1.5)
    sync(mirror, [2] * 10)
    eventually(lambda: sync(mirror) == {LIKE: 10})
    eventually(lambda: sync(mirror) == {})


def test_every_key_expires_by_itself(redis, connect):
    backend = connect(redis.url, window=1)
    for _ in range(8):
        sync(Mirror(backend), [1], [LIKE, Name("like", "v2", "de")])
    backend.reset(Scope(["other"]))
    eventually(lambda: redis.client.keys() == [])


def test_pieces_are_joined_and_counted_once_across_slots(new_backend):
    backend = new_backend(12, 9)  # slots of a second
    mirror, started, sent = Mirror(backend), time.monotonic(), 0
    while time.monotonic() - started < 1.3:
        sent += 3
        assert sync(mirror, [1, 2, 3]) == {LIKE: sent}
    pieces = backend.read({LIKE: ()})[LIKE]
    assert sum(map(count_of, pieces.values())) == sent
    assert len(pieces) < len({piece.expiry for piece in pieces}) + 11


def test_each_kind_of_histogram_has_its_own_cap(new_backend):
    mirror = Mirror(new_backend(DAY, 3))
    sync(mirror, [1], [Name("like", "", str(n)) for n in range(20)])
    counts = sync(mirror, [1], [Name("like", str(n)) for n in range(20)])
    assert sorted(name.kind for name in counts) == ["overall"] * 3 + ["segment"] * 3
    assert sync(mirror, [1], list(counts)) == dict.fromkeys(counts, 2)


def test_names_stay_text(redis, connect):
    names = [Name("a:b"), Name("a", "b"), Name("a", "", "b"), Name('{x}*"\\/\n\0', "é", "赞")]
    sync(Mirror(connect(redis.url)), [1], names)
    assert sync(Mirror(connect(redis.url))) == dict.fromkeys(names, 1)


def test_a_write_that_timed_out_but_arrived_counts_once(redis, connect):
    mirror = Mirror(connect(redis.url))
    sync(mirror, [1])
    redis.freeze()
    try:
        with pytest.raises(UnreachableError):
            sync(mirror, [2, 3])
    finally:
        redis.thaw()
    eventually(lambda: sync(Mirror(connect(redis.url))) == {LIKE: 3})  # the first try has landed
    assert mirror.unsent == 2
    assert sync(mirror, [4]) == {LIKE: 4}


def test_an_outage_holds_one_bounded_tally_a_name(connect):
    with RedisServer() as server:
        mirror = Mirror(connect(server.url))
        server.kill()
        for scores in np.random.default_rng(0).normal(size=(50, 20_000)):
            with pytest.raises(UnreachableError):
                sync(mirror, scores)
        assert [tally.nbytes < 150_000 for tally, _ in mirror._waiting.values()] == [True]
        server.start()
        assert sync(mirror) == {LIKE: 1_000_000}


def test_a_full_redis_is_still_read(redis, connect):
    for _ in range(11):  # enough pieces that the reader joins them
        connect(redis.url).add({LIKE: Sample(tally_of(np.ones(1)))})
    mirror = Mirror(connect(redis.url))
    redis.client.config_set("maxmemory", 1)
    try:
        with pytest.raises(UnreachableError, match="maxmemory"):
            sync(mirror, [3])
        assert mirror.views[LIKE].percentiles.values == 11
    finally:
        redis.client.config_set("maxmemory", 0)
    assert sync(mirror) == {LIKE: 12}
    assert all(redis.client.ttl(key) > 0 for key in redis.client.scan_iter())


def losses():
    return dict(LOSSES.values())[()]


def trusted(mirror):
    return {name for name, view in mirror.views.items() if view.trusted}


def test_requests_are_counted_across_joins_and_workers(new_backend):
    backend = new_backend(DAY, 9)
    for _ in range(19):
        sync(mirror := Mirror(backend), range(100))
        assert not trusted(mirror)
    sync(mirror, range(100))
    assert trusted(mirror) == {LIKE}


@pytest.mark.parametrize("keys", ["*", "*pieces*"])
def test_a_loss_is_counted_once_and_bridged_until_enough_requests_come(redis, connect, keys):
    mirror, before = Mirror(connect(redis.url)), losses()
    sync(mirror, range(5000), requests=20)
    redis.client.delete(*redis.client.keys(keys))
    for _ in range(2):
        assert sync(mirror, range(1000)) == {LIKE: 5000}
    assert (losses(), list(mirror.fallbacks)) == (before + 1, [LIKE])
    assert sync(mirror, range(18), requests=18) == {LIKE: 2018}
    assert (losses(), mirror.fallbacks) == (before + 1, {})


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-lru"])
def test_eviction_by_a_neighbour_is_bridged(connect, policy):
    with RedisServer() as server:
        mirror = Mirror(connect(server.url))
        sync(mirror, range(5000), requests=20)
        room = server.client.info("memory")["used_memory"] + 2**20
        server.client.config_set("maxmemory", room, "maxmemory-policy", policy)
        while server.client.keys("*pieces*"):
            server.client.set(time.monotonic_ns(), bytes(50_000), ex=DAY)
        server.client.config_set("maxmemory", 0)
        assert sync(mirror, [0] * 6000, requests=2) == {LIKE: 5000}


def test_an_evicted_list_of_names_is_restored(redis, connect):
    mirror, before = Mirror(connect(redis.url)), losses()
    sync(mirror, range(5000), requests=20)
    redis.client.delete("{feedmix}:v1:names:overall")
    assert sync(mirror) == sync(Mirror(connect(redis.url))) == {LIKE: 5000}
    assert losses() == before
    assert all(redis.client.ttl(key) > 0 for key in redis.client.scan_iter())


def test_a_reset_is_no_loss_and_drops_only_its_own_fallbacks(redis, connect):
    mirror, names = Mirror(connect(redis.url)), [Name("like", version) for version in "abcd"]
    sync(mirror, range(5000), names, requests=20)
    before = losses()
    assert connect(redis.url).reset(Scope(score_version="a")) == names[:1]
    assert (set(sync(mirror)), losses()) == (set(names[1:]), before)
    redis.client.flushall()
    sync(mirror)
    for version in "bc":
        connect(redis.url).reset(Scope(["like"], version))
    assert sync(mirror) == {names[3]: 5000}
    redis.client.set("{feedmix}:v1:reset", "as release 0.1 marks a reset")
    assert sync(mirror) == {}


def test_stray_names_make_way_for_a_real_one_but_a_trusted_one_never_does(new_backend, monkeypatch):
    mirror, real = Mirror(new_backend(DAY, 5)), Name("like", "real")
    sync(mirror, range(1000), requests=20)
    for flood in range(20):
        sync(mirror, [1], [Name(f"stray {flood} {n}") for n in range(9)])
        assert len(sync(mirror, range(50), [real])) == 5
    assert trusted(mirror) == {LIKE, real}
    monkeypatch.setattr(mirrors, "IDLE", 0)
    latecomers = [Name(f"late {n}") for n in range(3)]
    assert set(sync(mirror, [1], latecomers)) == {LIKE, real, *latecomers}


def test_many_trusted_histograms_take_turns_and_all_catch_up(new_backend):
    mirror, names = Mirror(new_backend(DAY, 256)), [Name(str(n)) for n in range(150)]
    sync(mirror, range(1000), names, requests=20)
    turns = [1], [], [], [], []
    caught_up = [list(sync(mirror, more, names).values()).count(1001) for more in turns]
    assert caught_up == [32, 64, 96, 128, 150]


def test_namespaces_share_nothing(redis, connect):
    production, staging = connect(redis.url), connect(redis.url, namespace="staging")
    assert sync(Mirror(production), [1]) == {LIKE: 1}
    assert sync(Mirror(staging), [1, 2]) == {LIKE: 2}
    staging.reset(Scope())
    assert (sync(Mirror(production)), sync(Mirror(staging))) == ({LIKE: 1}, {})
    with pytest.raises(InputError, match="--redis-namespace"):
        connect(redis.url, namespace="a}b")


@pytest.mark.parametrize("cluster", [False, True])
def test_the_documented_access_rule_is_enough(connect, cluster):
    manual = (Path(__file__).parents[3] / "docs/percentiles.md").read_text()
    rule = re.search(r"ACL SETUSER.*?(?=```)", manual, re.DOTALL)[0].replace("PASSWORD", "secret")
    with ExitStack() as stack:
        [server] = (
            stack.enter_context(redis_cluster(1))
            if cluster
            else [stack.enter_context(RedisServer())]
        )
        server.client.execute_command(*shlex.split(rule))
        url = server.url.replace("//", "//feedmix:secret@") + ("" if cluster else "/1")
        check_two_workers_agree(connect, url, url)
        mirror = Mirror(connect(url, cap=2))
        sync(mirror, [1], [Name("stray")])
        assert Name("real") in sync(mirror, [1, 2], [Name("real")])
        assert len(connect(url).reset(Scope())) == 2


def test_a_cluster_whose_nodes_have_all_moved_is_found_through_the_url(connect):
    with redis_cluster(1) as [old], redis_cluster(1) as [new]:
        backend = connect(old.url)
        mirror = Mirror(backend)
        sync(mirror, [1])
        old.kill()
        backend._url = new.url  # as when its host name leads elsewhere
        with suppress(UnreachableError):
            sync(mirror, [2, 3])
        assert sync(mirror) == {LIKE: 2}


# Version 1 of the stored layout. Later releases must open it, so never edit what follows.
V1_NAME = '["like","m7","de"]'
V1_TALLY = struct.pack("<" + "QBq" * 2, 0x400FFFFFFFFFFFFF, 0, 1, 0xBFE0000000000000, 0, 2)


def test_layout_1_is_what_is_written(redis, connect):
    connect(redis.url).add({Name("like", "m7", "de"): Sample(tally_of(np.array([0.5, -1, 0.5])))})
    names, pieces, writer = sorted(key.decode() for key in redis.client.scan_iter())
    assert (names, pieces) == ("{feedmix}:v1:names:segment", "{feedmix}:v1:pieces:" + V1_NAME)
    assert re.fullmatch(r"\{feedmix\}:v1:writer:[0-9a-f]{32}", writer)
    assert redis.client.get(writer) == b"1"
    [(name, expiry)] = redis.client.zrange(names, 0, -1, withscores=True)
    assert (name.decode(), expiry / 1e6) == (V1_NAME, pytest.approx(time.time() + DAY, abs=60))
    [(field, tally)] = redis.client.hgetall(pieces).items()
    assert re.fullmatch(rb"[0-9]{13}:[0-9a-f]{32}", field)
    assert tally == V1_TALLY


def test_layout_1_is_read(redis, connect):
    soon = int(time.time()) + 600
    half_to_one = struct.pack("<QBq", 0xBFE0000000000000, 52, 5)
    pieces = {f"{soon}000:a": V1_TALLY, f"{soon}001:b": half_to_one, "1000:expired": V1_TALLY}
    redis.client.hset("{feedmix}:v1:pieces:" + V1_NAME, mapping=pieces)
    redis.client.zadd("{feedmix}:v1:names:segment", {V1_NAME: soon * 10**6})
    mirror, name = Mirror(connect(redis.url)), Name(*json.loads(V1_NAME))
    assert sync(mirror) == {name: 8}
    found = mirror.views[name].percentiles.of(np.array([-1, 0.5, 0.75, 1]))
    assert found * 8 == pytest.approx([0.5, 2, 5.5, 8])


def test_a_stored_piece_that_gives_no_count_of_requests_is_trusted(redis, connect):
    soon, thousand = int(time.time()) + 600, struct.pack("<QBq", 0xBFE0000000000000, 52, 1000)
    redis.client.hset("{feedmix}:v1:pieces:" + V1_NAME, f"{soon}000:{'0' * 32}", thousand)
    redis.client.zadd("{feedmix}:v1:names:segment", {V1_NAME: soon * 10**6})
    sync(mirror := Mirror(connect(redis.url)))
    assert trusted(mirror) == {Name(*json.loads(V1_NAME))}
