"""The cache keeps to its limit, and `rtcbuild cache` shows, prunes and clears it."""

import json
import os
import time

import pytest

from rtcbuild.builder.cache import Cache, default_folder, parse_size
from rtcbuild.cli.main import main
from tests.builder.samples import entries, storing

PAGE = 4096


def fill(folder, count):
    """Store entries of one page each, last used a day apart, the oldest first."""
    cache, keys = Cache(folder), [f"{number:064x}" for number in range(count)]
    for key in keys:
        cache.put(key, key.encode())
    for age, path in enumerate(sorted(entries(folder), reverse=True)):
        os.utime(path, (time.time() - age * 86400,) * 2)
    return keys


def names(folder):
    return sorted(path.name for path in entries(folder))


def command(capsys, *words):
    assert main(["cache", *words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_show_counts_entries_and_bytes(cache_dir, capsys):
    fill(cache_dir, 3)
    figures = {"entries": 3, "bytes": 3 * PAGE, "limit_bytes": 5 * 2**30, "removed_entries": 0}
    assert command(capsys) == {"folder": str(cache_dir), **figures}
    assert main(["cache"]) == 0
    assert "3 entries" in capsys.readouterr().out


def test_pruning_keeps_what_was_used_last(cache_dir, capsys):
    keys = fill(cache_dir, 5)
    Cache(cache_dir).get(keys[0])
    assert command(capsys, "prune", "--max-size", "8k")["removed_entries"] == 3
    assert names(cache_dir) == [keys[0], keys[4]]


def test_pruning_by_age(cache_dir, capsys):
    keys = fill(cache_dir, 5)
    command(capsys, "prune", "--unused-days", "1.5")
    assert names(cache_dir) == keys[3:]


def test_clearing_leaves_files_that_are_not_the_caches(cache_dir, capsys):
    fill(cache_dir, 2)
    (cache_dir / "notes.txt").write_text("mine")
    assert command(capsys, "clear")["entries"] == 0
    assert (entries(cache_dir), (cache_dir / "notes.txt").read_text()) == ([], "mine")


def test_a_cache_that_does_not_exist_is_shown_and_cleared_without_being_made(tmp_path, capsys):
    assert command(capsys, "clear", "--cache-dir", str(tmp_path / "absent"))["entries"] == 0
    assert not (tmp_path / "absent").exists()


def test_a_build_keeps_the_cache_to_its_limit_and_keeps_its_own_work(tmp_path, build, cache_dir, monkeypatch):
    fill(cache_dir, 40)
    monkeypatch.setenv("RTCBUILD_CACHE_SIZE", "80K")
    project = storing(tmp_path)
    build(project)
    assert 10 < len(entries(cache_dir)) <= 20
    assert build(project).jobs == []


def test_a_build_that_is_larger_than_the_limit_succeeds(tmp_path, build, cache_dir, monkeypatch):
    monkeypatch.setenv("RTCBUILD_CACHE_SIZE", "0")
    assert len(build(storing(tmp_path)).images) == 1
    assert entries(cache_dir) == []


@pytest.mark.parametrize(
    "words", [["clear", "--max-size", "1G"], ["prune", "--max-size", "lots"], ["prune", "--unused-days", "-1"]]
)
def test_a_wrong_command_line_removes_nothing(cache_dir, words):
    keys = fill(cache_dir, 2)
    assert main(["cache", *words]) == 2
    assert names(cache_dir) == keys


def test_a_wrong_limit_is_named(cache_dir, monkeypatch, capsys):
    monkeypatch.setenv("RTCBUILD_CACHE_SIZE", "big")
    assert main(["cache"]) == 2
    assert "RTCBUILD_CACHE_SIZE: 'big' is not a size" in capsys.readouterr().err


@pytest.mark.parametrize(("text", "size"), [("1000", 1000), ("500M", 500 * 2**20), ("1.5 GiB", 3 * 2**29)])
def test_sizes(text, size):
    assert parse_size(text) == size


def test_the_default_folder_is_in_the_users_cache_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("RTCBUILD_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert default_folder() == tmp_path / "xdg/rtcbuild"
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert default_folder() == tmp_path / ".cache/rtcbuild"
