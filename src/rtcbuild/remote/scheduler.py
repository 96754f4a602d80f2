"""Talk to a Dask scheduler: know which workers may compile, and see each job through to its result.

All of this runs on one event loop.
"""

from __future__ import annotations

import asyncio
import pickle
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import rtcbuild
from rtcbuild.compilers import Compiler
from rtcbuild.compilers.diagnostics import CompilerCrash
from rtcbuild.remote.urls import shown
from rtcbuild.remote.worker import CompileReply, LacksFiles, RemoteJob, compile_remote_job, introduce
from rtcbuild.runtime.errors import CompileError, SpecError

_CONNECT_SECONDS = 5.0
_ANSWER_SECONDS = 60
_WATCH_SECONDS = 1.0
# A larger tree goes only to a worker that turns out to lack it. As a Dask dependency it would draw every job to the
# first worker that had it.
_ALWAYS_SENT_BYTES = 32 << 10
_ATTEMPTS = 5
_NAMED = 10


class _Call:
    """Makes a call as it is unpickled. A task is then `pickle.loads` of bytes, and the scheduler needs no rtcbuild."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._call


class Scheduler:
    def __init__(self, address: str, warn: Callable[[str], None], patience: float) -> None:
        self.threads = 0  # Of all workers together.
        self._address = address
        self._name = f"the Dask scheduler at {shown(address)}"
        self._warn = warn
        self._patience = patience
        self._client: Any = None
        self._names: dict[str, str] = {}  # Here and below, by the worker's address.
        self._answers: dict[str, tuple[str, list[str]] | Exception] = {}
        self._allowed: dict[Compiler, list[str] | None] = {}  # None where that is every worker.
        self._refused: set[tuple[str, Compiler]] = set()
        self._listing_workers = asyncio.Lock()

    async def connect(self) -> None:
        from distributed import Client

        try:
            self._client = Client(self._address, asynchronous=True, set_as_default=False, timeout=_CONNECT_SECONDS)
            await asyncio.wait_for(self._client, _CONNECT_SECONDS + 1)
        except ValueError:
            raise SpecError(f"--cluster: {shown(self._address)!r} is not an address like tcp://host:8786") from None
        except Exception as error:  # Whatever answers at a wrong address can cause any kind.
            raise CompileError(
                f"cannot reach {self._name} ({type(error.__cause__ or error).__name__}). "
                "Check the address and that `dask scheduler` runs there, or build without --cluster"
            ) from None
        await self._list_workers()

    async def close(self) -> None:
        if self._client is not None:
            await asyncio.wait_for(self._client.close(), _CONNECT_SECONDS)

    async def watch(self) -> None:
        """Follow the workers as they come and go. Raises when waiting for a result has become pointless."""
        empty_since = None
        while True:
            if self._names:
                empty_since = None
            elif empty_since is None:
                empty_since = time.monotonic()
                self._warn(f"{self._name} has no workers; waiting up to {self._patience:g} seconds for one")
            elif time.monotonic() - empty_since > self._patience:
                raise CompileError(f"{self._name} has no workers. Start some with `dask worker {shown(self._address)}`")
            await asyncio.sleep(_WATCH_SECONDS)
            await self._list_workers()

    async def compile(self, compiler: Compiler, job: RemoteJob) -> CompileReply:
        from distributed import KilledWorker

        small = len(job.tree.packed or b"") <= _ALWAYS_SENT_BYTES
        sent = job if small else replace(job, tree=replace(job.tree, packed=None))
        failures = 0
        wanting: list[str] = []
        while True:
            try:
                reply = await self._submit(sent, wanting or self._workers_for(compiler))
            except KilledWorker as error:
                text = f"workers kept dying while they had this job; the last was {error.last_worker.name}"
                advice = "Read that worker's log. If it ran out of memory, give each worker fewer threads."
                return CompileReply(None, CompilerCrash.saying(text, advice=advice), 0.0)
            except CompileError:
                raise
            except Exception as error:
                reply = error
            if isinstance(reply, CompileReply):
                return reply
            wanting = [reply.worker] if isinstance(reply, LacksFiles) else []
            if wanting:
                sent = job
                continue
            # A worker that has just joined, or an idle one that stole the job, could not take it.
            await self._list_workers()
            explained = isinstance(reply, (ImportError, AttributeError)) and self._workers_for(compiler) is not None
            failures += isinstance(reply, Exception) and not explained
            if failures == _ATTEMPTS:
                raise CompileError(f"a job keeps failing on the workers of {self._name}: {reply!r}")

    async def _submit(self, job: RemoteJob, workers: list[str] | None) -> object:
        # A preference and not a rule, or the job would be stranded when those workers leave and others come.
        placement = {"workers": workers, "allow_other_workers": True} if workers else {}
        payload = pickle.dumps(_Call(compile_remote_job, job))
        future = self._client.submit(pickle.loads, payload, key=f"rtcbuild-{uuid.uuid4().hex}", **placement)
        try:
            return await future
        except CancelledError:  # Dask's. When the build itself gives up, it is asyncio's.
            raise CompileError(f"{self._name} went away or dropped a job. What was compiled is cached") from None
        finally:
            future.release()

    async def _list_workers(self) -> None:
        async with self._listing_workers:
            try:
                if self._client.status != "running":
                    raise ConnectionError
                threads = await asyncio.wait_for(self._client.nthreads(), _ANSWER_SECONDS)
                if threads.keys() != self._names.keys() or threads.keys() != self._answers.keys():
                    await asyncio.wait_for(self._meet(list(threads)), _ANSWER_SECONDS)
            except (OSError, asyncio.TimeoutError):
                raise CompileError(
                    f"{self._name} went away or stopped answering. What was compiled is cached"
                ) from None
            self.threads = sum(threads.values())

    async def _meet(self, workers: list[str]) -> None:
        answers = {address: self._answers[address] for address in workers if address in self._answers}
        names = {address: self._names.get(address, address) for address in workers}
        if new := [address for address in workers if address not in answers]:
            question = pickle.dumps(_Call(introduce))
            replies = await self._client.run(pickle.loads, question, workers=new, on_error="return")
            # One that cannot be reached is probably leaving. If not, it is asked again.
            answers |= {address: reply for address, reply in replies.items() if not isinstance(reply, OSError)}
            described = (await self._client.scheduler.identity())["workers"]
            names |= {address: str(described[address]["name"]) for address in new if address in described}
        self._names, self._answers = names, answers
        self._allowed.clear()

    def _workers_for(self, compiler: Compiler) -> list[str] | None:
        if compiler not in self._allowed:
            refusals = {address: why for address in self._answers if (why := self._refusal(address, compiler))}
            allowed = [address for address in self._names if address not in refusals]
            if refusals and not allowed:
                lines = [f"  {why}" for why in list(refusals.values())[:_NAMED]]
                lines += [f"  and {len(refusals) - _NAMED} more"] * (len(refusals) > _NAMED)
                advice = "Install the same versions of rtcbuild and the compiler's packages there, and restart them."
                heading = f"no worker of {self._name} has this build's {compiler.description} ({compiler.identity}):"
                raise CompileError("\n".join([heading, *lines, advice]))
            for address, why in refusals.items():
                if (address, compiler) not in self._refused:
                    self._refused.add((address, compiler))
                    self._warn(f"{why}. It is refused, because this build uses {compiler.identity}")
            self._allowed[compiler] = allowed if refusals else None
        return self._allowed[compiler]

    def _refusal(self, address: str, compiler: Compiler) -> str | None:
        name, answer = self._names[address], self._answers[address]
        worker = f"worker {address}" if name == address else f"worker {name} ({address})"
        if isinstance(answer, Exception):
            return f"{worker} cannot run rtcbuild: {answer}"
        version, identities = answer
        if version != rtcbuild.__version__:
            return f"{worker} has rtcbuild {version}, not {rtcbuild.__version__}"
        return None if compiler.identity in identities else f"{worker} has {', '.join(identities) or 'no compiler'}"
