"""The `sh` fixture detects failed stages, timeouts and sanitizer reports."""

import signal

import pytest


def test_every_stage_reports_its_status(sh):
    result = sh.fails("echo start; (exit 3) | cat | (echo why >&2; exit 4) | cat; echo unreached")
    assert (result.statuses, result.lines, result.stderr) == ([3, 0, 4, 0], ["start"], "why\n")
    assert sh.fails("true | true; exit 5").statuses == [5]


def test_early_stage_that_fails_fails_the_test(sh):
    with pytest.raises(AssertionError, match="a stage failed"):
        sh("false | cat")


def test_one_stage_can_be_killed(sh):
    job = sh.start("sleep 30 | cat")
    job.signal("sleep", signal.SIGTERM)
    assert job.wait().statuses == [128 + signal.SIGTERM, 0]


def test_hang_names_the_stuck_stage(sh):
    with pytest.raises(AssertionError, match=r"still running.*sleep"):
        sh("sleep 30", timeout=0.5)


@pytest.mark.parametrize(
    "fault",
    ["char *p = malloc(1); return p[argc];", "int n = 2147483647; n += argc; return !n;"],
    ids=["address", "undefined"],
)
def test_sanitizer_report_fails_the_test_even_where_failure_is_expected(sh, fault):
    source = f"#include <stdlib.h>\nint main(int argc, char **argv) {{ {fault} }}"
    sh("cc -fsanitize=address,undefined -fno-sanitize-recover=all -xc -o faulty -", stdin=source)
    with pytest.raises(AssertionError, match="sanitizer report"):
        sh.fails("./faulty 2>/dev/null | cat")
