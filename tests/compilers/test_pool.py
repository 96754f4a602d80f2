"""Workers compile, and whatever goes wrong with one is reported and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from rtcbuild.compilers import Pool, Task, default_jobs
from rtcbuild.compilers.diagnostics import CompilerCrash
from tests.compilers.support import FILL, make_job
from tests.support.needs import need_module

psutil = need_module("psutil")
GIB = 1 << 30


def stuck_job(root):
    """The compiler waits for ever on this include, a pipe that nobody writes to."""
    os.mkfifo(root / "never.h")
    return make_job(root, '#include "never.h"\n' + FILL)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def alive(processes):
    """An orphan stays a zombie where the container has no process to collect it."""
    found = []
    for process in processes:
        try:
            found += [process] if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else []
        except psutil.NoSuchProcess:
            pass
    return found


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder


@pytest.fixture
def workers():
    """Lists the processes that the test has started and that still run."""
    before = set(psutil.Process().children(recursive=True))
    return lambda: alive(set(psutil.Process().children(recursive=True)) - before)


def test_each_task_gets_its_own_outcome(any_nvrtc, tmp_path, scratch, workers):
    sources = [FILL.replace("void k", f"void k{n}") if n != 3 else "nonsense" for n in range(6)]
    with Pool(2) as pool:
        tasks = (Task(n, any_nvrtc, make_job(tmp_path, source, f"k{n}")) for n, source in enumerate(sources))
        outcomes = {outcome.task.key: outcome for outcome in pool.run(tasks)}
        assert 1 <= len(workers()) <= 2
    assert "k.cu:1: error" in str(outcomes.pop(3).error)
    assert {n: o.module.functions[0].symbol for n, o in outcomes.items()} == {n: f"k{n}" for n in (0, 1, 2, 4, 5)}
    assert (workers(), list(scratch.iterdir())) == ([], [])


def test_no_process_starts_without_work(workers):
    with Pool(4) as pool:
        assert (list(pool.run([])), workers()) == ([], [])


@pytest.mark.parametrize("name", ["any_nvrtc", "nvcc"])
def test_compiler_that_hangs_is_stopped_with_its_children(name, request, tmp_path, scratch):
    compiler = request.getfixturevalue(name)
    with Pool(1, timeout=1) as pool:
        (outcome,) = pool.run([Task(None, compiler, stuck_job(tmp_path))])
    assert isinstance(outcome.error, CompilerCrash)
    assert f"{compiler.description} did not finish in 1 seconds" in str(outcome.error)
    wait_for(lambda: not alive(p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(tmp_path)))
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(("number", "words"), [(signal.SIGSEGV, "crashed (Segm"), (signal.SIGKILL, "lack of memory")])
def test_worker_that_dies_fails_only_its_own_task(any_nvrtc, tmp_path, workers, number, words):
    def tasks():
        yield Task("doomed", any_nvrtc, stuck_job(tmp_path))
        workers()[0].send_signal(number)
        yield from (Task(n, any_nvrtc, make_job(tmp_path, FILL)) for n in range(3))

    with Pool(2) as pool:
        outcomes = {outcome.task.key: outcome for outcome in pool.run(tasks())}
    assert words in str(outcomes.pop("doomed").error)
    assert [outcome.error for outcome in outcomes.values()] == [None] * 3


def test_compile_is_repeated_plainly_if_its_precompiled_header_finds_no_room(any_nvrtc, tmp_path, workers):
    """A full disk shows as SIGBUS, which is sent here while the compiler waits for its header."""
    job = stuck_job(tmp_path)

    def strike():
        if (tmp_path / "never.h").is_fifo():
            wait_for(workers)[0].send_signal(signal.SIGBUS)
            (tmp_path / "never.h").unlink()
            (tmp_path / "never.h").write_text("")
        return False

    with Pool(1) as pool:
        outcomes = list(pool.run([Task(n, any_nvrtc, job, "digest") for n in range(2)], strike))
    assert [outcome.error for outcome in outcomes] == [None, None]


def test_idle_worker_that_was_killed_is_replaced(any_nvrtc, tmp_path, workers):
    task = Task(None, any_nvrtc, make_job(tmp_path, FILL))
    with Pool(1) as pool:
        (first,) = pool.run([task])
        (worker,) = workers()
        worker.kill()
        os.waitid(os.P_PID, worker.pid, os.WEXITED | os.WNOWAIT)
        (second,) = pool.run([task])
    assert first.module.code == second.module.code


def test_compiler_that_runs_out_of_memory_is_reported(nvrtc, tmp_path, workers):
    doubling = "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40))
    bomb = f"#define A0 {'x' * 200}\n{doubling}#define ALL(x) x\nALL(A40)"
    with Pool(1, timeout=60) as pool:
        list(pool.run([Task(None, nvrtc, make_job(tmp_path, FILL))]))
        (worker,) = workers()
        worker.rlimit(psutil.RLIMIT_AS, (worker.memory_info().vms + (32 << 20),) * 2)
        (outcome,) = pool.run([Task(None, nvrtc, make_job(tmp_path, bomb))])
        assert workers() == []
    assert isinstance(outcome.error, CompilerCrash)
    assert "out of memory" in str(outcome.error)


def test_crash_of_one_of_nvccs_tools_is_a_crash(nvcc, build, tmp_path):
    (tmp_path / "nvcc").write_text(f'#!/bin/sh\nexec {nvcc.path} -ccbin {tmp_path}/host "$@"\n')
    (tmp_path / "host").write_text('#!/bin/sh\ncase "$*" in *rtcbuild.cu*) kill -SEGV $$;; esac\nexec g++ "$@"\n')
    for name in ("nvcc", "host"):
        (tmp_path / name).chmod(0o755)
    with pytest.raises(CompilerCrash, match="crashed"):
        build(replace(nvcc, path=tmp_path / "nvcc"), FILL)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_workers_end_with_the_build(any_nvrtc, tmp_path, scratch, number):
    job = stuck_job(tmp_path)
    script = f"""if True:
        import signal
        from pathlib import Path
        from rtcbuild.compilers import Pool, Task, choose
        from rtcbuild.compilers.jobs import Job
        from rtcbuild.runtime.targets import Target
        signal.signal(signal.SIGINT, signal.default_int_handler)
        job = Job(source={job.source!r}, name="k.cu", root=Path({str(tmp_path)!r}), target=Target("sm_80"), entries=())
        with Pool(2) as pool:
            list(pool.run([Task(n, choose("nvrtc", []), job) for n in range(4)]))
    """

    def compiling():
        children = psutil.Process(build.pid).children()
        return children if [child.cwd() for child in children] == [str(tmp_path)] * 2 else None

    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as build:
        try:
            children = wait_for(compiling)
        finally:
            build.send_signal(number)
    wait_for(lambda: not alive(children))
    assert list(scratch.iterdir()) == []


def test_leaving_a_run_stops_the_compiles_that_it_started(any_nvrtc, tmp_path, workers):
    with Pool(2) as pool:
        running = pool.run(Task(None, any_nvrtc, job) for job in (stuck_job(tmp_path), make_job(tmp_path, FILL)))
        assert next(running).error is None
        running.close()
        assert len(workers()) == 1


V1, V2 = "4:memory:/job\n3:cpu,cpuacct:/job\n", "0::/slice/job\n"


@pytest.mark.parametrize(
    ("groups", "files", "jobs"),
    [
        (V2, {}, 64),
        (V2, {"/proc/meminfo": f"MemTotal: 99999999 kB\nMemAvailable: {6 << 20} kB"}, 8),
        (V2, {"slice/job/cpu.max": "max 100000", "slice/job/memory.max": "max"}, 64),
        (V2, {"slice/cpu.max": "250000 100000"}, 3),
        (V2, {"slice/job/memory.max": 4 * GIB, "slice/job/memory.stat": f"anon {GIB}\nfile {2 * GIB}"}, 4),
        (V2, {"memory.max": 1 << 20}, 1),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": 200000, "cpu,cpuacct/cpu.cfs_period_us": 100000}, 2),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100000}, 64),
        (V1, {"memory/job/memory.limit_in_bytes": 3 * GIB}, 4),
    ],
)
def test_default_job_count_follows_memory_and_container_limits(tmp_path, monkeypatch, groups, files, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))
    for name, text in {"/proc/self/cgroup": groups, **files}.items():
        path = tmp_path / (name[1:] if name.startswith("/") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    assert default_jobs(tmp_path) == jobs
