from typing import NamedTuple

import pytest

from tests.redis_servers import RedisServer
from tests.servers import Server


class Pair(NamedTuple):
    one: Server
    two: Server
    redis: RedisServer


@pytest.fixture(scope="session")
def pair():
    """Two replicas on one Redis."""
    with RedisServer() as redis:
        flags = "--redis-url", redis.url
        with Server(*flags) as one, Server(*flags) as two:
            yield Pair(one, two, redis)
