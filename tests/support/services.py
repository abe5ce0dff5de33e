"""PostgreSQL and Redis servers of the tests' own."""

import os
import shutil
import socket
import subprocess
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
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Service:
    process = None

    def start(self):
        self.process = subprocess.Popen(
            self.argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd="/", **self.user
        )
        return self

    def is_ready(self):
        if self.process.poll() is not None:
            self.start()
        with suppress(psycopg.OperationalError, redis.RedisError):
            return self.answers()

    def kill(self):
        """As a crash would."""
        if self.process.poll() is None:
            for process in [psutil.Process(self.process.pid), *psutil.Process(self.process.pid).children()]:
                with suppress(psutil.Error):
                    process.kill()
        self.process.wait()

    def __enter__(self):
        eventually(self.start().is_ready)
        return self

    def __exit__(self, *_):
        self.process.send_signal(self.quit)
        self.process.wait()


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
