"""PostgreSQL and Redis servers of the tests' own."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import redis

from tests.support.machine import AS_STARTED, eventually, need

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}  # PostgreSQL refuses root


def program(name):
    places = os.pathsep.join([*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1]), AS_STARTED["PATH"]])
    return need(shutil.which(name, path=places), f"needs {name}")


def free_port():
    """Below those that the system hands out, or a client could take it while its server is down."""
    while True:
        with suppress(OSError), socket.create_server(("", port := random.SystemRandom().randrange(20_000, 32_000))):
            return port


class Service:
    process = None

    def start(self):
        self.process = subprocess.Popen(self.argv, stdout=self.log, stderr=self.log, cwd="/", **self.user)
        return self

    def is_ready(self):
        if self.process.poll() is not None:
            self.start()
        with suppress(psycopg.OperationalError, redis.RedisError):
            return self.answers()

    def await_ready(self):
        try:
            eventually(self.is_ready, 60, 0.1)
        except AssertionError:
            raise TimeoutError(os.pread(self.log.fileno(), 2000, max(0, self.log.tell() - 2000)).decode()) from None

    def kill(self):
        """As a crash would. A child that was missed would keep it from starting again, so it is stopped first."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            eventually(lambda: psutil.Process(self.process.pid).status() in ("stopped", "zombie"))
            for process in [psutil.Process(self.process.pid), *psutil.Process(self.process.pid).children()]:
                with suppress(psutil.Error):
                    process.kill()
        self.process.wait()

    def __enter__(self):
        self.log = tempfile.TemporaryFile(buffering=0)
        self.start().await_ready()
        return self

    def __exit__(self, *_):
        self.process.send_signal(self.quit)
        self.process.wait()
        self.log.close()


class Postgres(Service):
    user, quit = NOBODY, 3

    def __init__(self, folder, *, durable=False, host="127.0.0.1"):
        """`folder` must be one that any user can reach."""
        folder.mkdir()
        if NOBODY:
            os.chown(folder, NOBODY["user"], NOBODY["group"])
        making = [
            "--auth=trust",
            "--username=kingdom",
            "--encoding=UTF8",
            "--locale=C.UTF-8",
            "--no-sync",
            "--wal-segsize=1",
        ]
        subprocess.run([program("initdb"), *making, folder], check=True, stdout=subprocess.DEVNULL, cwd="/", **NOBODY)
        (folder / "pg_hba.conf").write_text("host all all samenet trust\nhost all all 10.77.0.0/16 trust\n")
        self.root = f"postgresql://kingdom@{host}:{(port := free_port())}"
        options = {"port": port, "listen_addresses": host, "unix_socket_directories": "", "fsync": durable}
        options |= {"shared_buffers": "32MB", "max_connections": 300, "max_wal_size": "16MB", "min_wal_size": "4MB"}
        self.argv = [program("postgres"), "-D", folder, *(f"--{name}={value}" for name, value in options.items())]

    def answers(self):
        return self.run("SELECT 1")

    def run(self, *statements):
        with psycopg.connect(f"{self.root}/postgres", autocommit=True, connect_timeout=2) as connection:
            return [connection.execute(statement).statusmessage for statement in statements]

    def database(self, name=None, like="template0"):
        name = name or f"k{uuid.uuid4().hex}"
        self.run(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)", f"CREATE DATABASE {name} TEMPLATE {like}")
        return f"{self.root}/{name}"


class Redis(Service):
    user, quit = {}, 15

    def __init__(self, host="127.0.0.1"):
        self.url = f"redis://{host}:{(port := free_port())}"
        self.argv = [
            program("redis-server"),
            "--bind",
            host,
            "--port",
            str(port),
            "--save",
            "",
            "--protected-mode",
            "no",
        ]

    def answers(self):
        return redis.Redis.from_url(self.url, retry=None).ping()

    def forget(self):
        with suppress(redis.RedisError):
            redis.Redis.from_url(self.url, retry=None).flushall()
