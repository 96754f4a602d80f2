"""Starts real Dask and S3 servers, on loopback alone and with their dashboards and telemetry off."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"
BUCKET = "kernels"
WRITER = ("test-writer-id", "test-writer-secret")
READER = ("test-reader-id", "test-reader-secret")


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


class Server:
    """A process in a folder of its own, which is also its TMPDIR."""

    def __init__(self, folder, command, env=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True)
        with open(self.folder / "log", "wb") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                cwd=folder,
                env={**os.environ, "TMPDIR": str(folder), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def wait_for(self, text):
        wait_until(lambda: text in self.log or self.process.poll() is not None, repr(text))
        assert text in self.log, self.log

    def kill(self):
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Dask:
    """`dask scheduler` and its workers. A `path` is all that a process can import besides the standard library."""

    def __init__(self, folder, path=None):
        self.folder = Path(folder)
        (port,) = free_ports(1)
        self.address = f"tcp://{LOOPBACK}:{port}"
        self.workers = {}
        self.scheduler = self._start("scheduler", ["scheduler", "--port", port], path)

    def add_workers(self, *names, threads=1, path=None):
        for name in names:
            arguments = ["worker", self.address, "--name", name, "--nthreads", threads, "--no-nanny"]
            self.workers[name] = self._start(name, [*arguments, "--memory-limit", 0], path)
        for name in names:
            self.workers[name].wait_for("Registered to")

    def remove_worker(self, name):
        removed = self.scheduler.log.count("Remove worker")
        self.workers.pop(name).kill()
        wait_until(lambda: self.scheduler.log.count("Remove worker") > removed, f"{name} to be missed")

    def close(self):
        for server in (*self.workers.values(), self.scheduler):
            server.kill()

    def _start(self, name, arguments, path):
        # Even with no dashboard there is an HTTP server, by default on every interface.
        local = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        python = [sys.executable] if path is None else [sys.executable, "-S"]
        env = {} if path is None else {"PYTHONPATH": os.pathsep.join(map(str, path))}
        return Server(self.folder / name, [*python, "-m", "dask", *arguments, *local], env)


class S3:
    """SeaweedFS, with a user who may write and one who may only read."""

    def __init__(self, folder, weed):
        users = [("writer", WRITER, ["Admin", "Read", "Write", "List"]), ("reader", READER, ["Read", "List"])]
        config = Path(folder) / "users.json"
        identities = [
            {"name": name, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}
            for name, (key, secret), actions in users
        ]
        config.write_text(json.dumps({"identities": identities}))
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        self._ports = free_ports(len(names))
        settings = {
            **dict(zip(names, self._ports, strict=True)),
            **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), LOOPBACK),
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 16,
            "master.electionTimeout": "200ms",
            "master.heartbeatInterval": "50ms",
            "volume.max": 20,
            "volume.minFreeSpace": 0,
            "s3.port.iceberg": 0,
            "s3.config": config,
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
            "dir": ".",
        }
        self.endpoint = f"http://{LOOPBACK}:{settings['s3.port']}"
        self.server = Server(
            Path(folder) / "weed", [weed, "server", "-s3", *(f"-{k}={v}" for k, v in settings.items())]
        )

    def close(self):
        self.server.kill()
        for port in self._ports:  # It puts these in /tmp, whatever TMPDIR says.
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                leftover.unlink()


def s3_environment(endpoint, user=WRITER):
    """Settings with which an S3 client goes to `endpoint` and looks nowhere else, not even for credentials."""
    inherited = [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy")]
    return {
        **dict.fromkeys(inherited),
        "AWS_ACCESS_KEY_ID": user[0],
        "AWS_SECRET_ACCESS_KEY": user[1],
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": endpoint,
        "FSSPEC_S3_ENDPOINT_URL": endpoint,
    }
