"""Comments and literals end where a compiler ends them."""

import shutil
import subprocess

import pytest

from rtcbuild.text import cxx
from tests.support.needs import need

TRICKY = [
    "a /* b */ c // d\ne",
    'a "/* b" c "*/" d',
    'a \'"\' /* b */ c "d"',
    "a '\\'' /* b */ c",
    'a "\\\\" /* b */ c',
    'a R"x(/* )" // )x" b /* c */',
    'a u8R"(")" /* b */ c',
    'PTR"(" /* b */ c ")"',
    "a 1'000 /* b */ + 2'000 c",
    "a 0xFF'FF + '\"' /* b */ c",
    "a // b \\\n c\nd",
    "a /*/ b */ c",
    "a /* // */ b",
    "a // /*\nb /* c */",
]


@pytest.mark.parametrize("text", TRICKY)
def test_comments_are_those_that_the_hosts_preprocessor_drops(text):
    need(shutil.which("g++"), "needs g++")
    command = ["g++", "-std=c++17", "-E", "-P", "-w", "-x", "c++", "-"]
    expected = subprocess.run(command, input=text + "\n", capture_output=True, text=True, check=True).stdout
    assert cxx.without_comments(text).split() == expected.split()


def test_a_skeleton_keeps_code_and_lines_in_their_places():
    assert cxx.skeleton('#include <a//b>\nf("{", /* ;\n*/ 1\'0);') == "#include <a//b>\nf(   ,     \n   1'0);"


@pytest.mark.parametrize("opening", ["/* x\n", 'R"(x\n', '"\\', "include<", "1.", "'\\"])
def test_a_great_many_openings_that_never_close_are_read_once(opening):
    text = opening * 200_000  # Reading on from each of them would take hours.
    assert len(cxx.skeleton(text)) == len(text)
