"""Run cmocka programs, then pytest with all other arguments; end with one total."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from helpers.services.environment import make_isolated_environment

UNIT_TIMEOUT = 120


def run_unit(program: Path) -> Counter[str]:
    with tempfile.TemporaryDirectory(prefix="diffsync-unit-") as home:
        result = subprocess.run(
            ["timeout", "--verbose", str(UNIT_TIMEOUT), program],
            env=make_isolated_environment(Path(home)) | {"TMPDIR": home},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    started = result.stdout.count("[ RUN      ]")
    passed = len(re.findall(r"\[ +OK \]", result.stdout))
    # A leak report, or running no test at all, is a failure that no case owns.
    failed = started - passed or int(result.returncode != 0 or not passed)
    if failed:
        print(result.stdout, end="")
    print(f"{program.name}: {'FAILED' if failed else 'ok'} ({passed} of {started})", flush=True)
    return Counter(passed=passed, failed=failed)


class OutcomeCollector:
    """A pytest plugin that gives each test one outcome, its worst."""

    def __init__(self) -> None:
        self.outcomes: dict[str, str] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        counts = report.when == "call" or not report.passed
        if counts and self.outcomes.get(report.nodeid) != "failed":
            self.outcomes[report.nodeid] = report.outcome


def run_pytest(arguments: list[str]) -> Counter[str]:
    collector = OutcomeCollector()
    status = pytest.main(["-q", *arguments], plugins=[collector])
    total = Counter(collector.outcomes.values())
    if status != pytest.ExitCode.OK and not total["failed"]:
        total["failed"] = 1  # a file that does not import, or no test at all
    return total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--unit", type=Path, action="append", default=[], metavar="PROGRAM")
    options, pytest_arguments = parser.parse_known_args()
    total = sum(map(run_unit, options.unit), Counter[str]()) + run_pytest(pytest_arguments)
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return int(total["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
