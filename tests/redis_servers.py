"""Real Redis and Valkey servers, on free loopback ports."""

import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import pytest
import redis
import trustme

from tests.servers import eventually, free_port


class RedisServer:
    """`with RedisServer() as server:` gives `server.url` and `server.client`. It saves nothing,
    so `kill()` and then `start()` bring it back empty, on the same port."""

    def __init__(self, program="redis-server", password=None, tls=False, cluster=False):
        self._program = shutil.which(program)
        if self._program is None:
            pytest.fail(f"{program} is not on PATH; `make test` installs it")
        self._folder = Path(tempfile.mkdtemp(prefix="redis-"))
        self.port, self.bus_port = free_port(), free_port()
        self._settings = {"bind": "127.0.0.1", "port": self.port, "save": "", "logfile": "log"}
        login = f":{quote(password, safe='')}@" if password else ""
        self.url = f"redis://{login}127.0.0.1:{self.port}"
        if password:
            self._settings |= {"requirepass": password}
        if cluster:
            self._settings |= {"cluster-enabled": "yes", "cluster-port": self.bus_port}
        if tls:
            self._use_tls()
        self.client = redis.Redis.from_url(self.url)

    def _use_tls(self):
        authority, trusted = trustme.CA(), self._folder / "ca.pem"
        authority.cert_pem.write_to_path(trusted)
        own = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        own.write_to_path(self._folder / "own.pem")
        self._settings |= {"port": 0, "tls-port": self.port, "tls-auth-clients": "no"}
        self._settings |= {"tls-cert-file": "own.pem", "tls-key-file": "own.pem"}
        self._settings |= {"tls-ca-cert-file": trusted, "tls-cluster": "yes"}
        self.url = f"{self.url.replace('redis', 'rediss', 1)}?ssl_ca_certs={trusted}"

    def start(self):
        flags = [str(word) for key, value in self._settings.items() for word in (f"--{key}", value)]
        self._process = subprocess.Popen([self._program, *flags], cwd=self._folder)
        eventually(self._answers)

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(redis.ConnectionError):
            return self.client.ping()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.kill()
        shutil.rmtree(self._folder)


@contextmanager
def redis_cluster(size, **options):
    """Primaries that divide the slots. Yields them; any one's `url` reaches the cluster."""
    with ExitStack() as stack:
        nodes = [stack.enter_context(RedisServer(cluster=True, **options)) for _ in range(size)]
        for n, node in enumerate(nodes):
            run = node.client.execute_command
            run("CLUSTER", "ADDSLOTSRANGE", 16384 * n // size, 16384 * (n + 1) // size - 1)
            run("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, nodes[0].bus_port)
        for node in nodes:
            run = node.client.execute_command
            eventually(lambda run=run: b"cluster_state:ok" in run("CLUSTER", "INFO"))
        yield nodes
