"""Write the fixtures of a release, once, from its own programs:

RELEASE_BIN=DIRECTORY RELEASE_FIXTURES=v2 \\
    scripts/python -m pytest tests/integration/formats/record_released.py
"""

import os

import pytest

from helpers.released import SCENARIOS, open_environment


@pytest.mark.parametrize("name", SCENARIOS)
def test_record_fixture(name, request, sh):
    sh.env["PATH"] = f"{os.environ['RELEASE_BIN']}:{sh.env['PATH']}"
    with open_environment(name, request) as environment:
        sh(SCENARIOS[name].script)
        environment.save_fixture(os.environ["RELEASE_FIXTURES"])
