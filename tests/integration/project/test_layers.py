"""The dependencies between C files, against the order of directories in diffsync-hacking(7)."""

import re
import subprocess
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePath

import pytest

from helpers.services.paths import BIN, ROOT

GUIDE = (ROOT / "man/diffsync-hacking.7").read_text()
LAYERS = re.findall(r"^\.It Pa common/(\w+)/ ", GUIDE, re.M)
TOOL_DIRECTORIES = sorted(ROOT.glob("cmd/*/"))
DRIVERS = {"postgres", "mysql"}


def list_includes(source):
    """The project's headers that `source` includes, as it writes them."""
    for opener, name in re.findall(r'^#\s*include ([<"])(.+?)[>"]', source.read_text(), re.M):
        if opener == '"' or (ROOT / "common" / name).exists():
            yield PurePath(name)


def list_violations(directory, allowed_layers):
    for source in sorted(directory.rglob("*.[ch]")):
        for header in list_includes(source):
            if len(header.parts) > 1 and header.parts[0] not in allowed_layers:
                yield f"{source.relative_to(ROOT)} includes {header}"


def find_cycle(dependencies):
    try:
        TopologicalSorter(dependencies).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def list_symbol_dependencies(directory):
    """For each source file, the others in `directory` whose functions or data it uses."""
    sources = {
        str(BIN.parent / "obj" / path.relative_to(ROOT).with_suffix(".o")): path.relative_to(ROOT)
        for path in directory.rglob("*.c")
    }
    command = ["nm", "--extern-only", "--print-file-name", "--format=posix", *sources]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    symbols = re.findall(r"^(.+): (\S+) (\w)", output, re.M)
    owners = {name: sources[file] for file, name, kind in symbols if kind in "TDBRi"}
    dependencies = {source: set() for source in sources.values()}
    for file, name, kind in symbols:
        if kind == "U" and name in owners:
            dependencies[sources[file]].add(owners[name])
    return dependencies


def test_the_guide_lists_every_directory_of_common():
    assert sorted(LAYERS) == sorted(path.name for path in ROOT.glob("common/*/"))


def test_a_directory_of_common_uses_only_those_above_it():
    for count, layer in enumerate(LAYERS, 1):
        assert list(list_violations(ROOT / "common" / layer, LAYERS[:count])) == []


def test_no_tool_uses_another():
    assert [found for tool in TOOL_DIRECTORIES for found in list_violations(tool, LAYERS)] == []


def test_only_a_driver_and_the_registry_include_its_headers():
    users = {
        source.relative_to(ROOT)
        for source in [*ROOT.glob("cmd/**/*.[ch]"), *ROOT.glob("common/**/*.[ch]")]
        for header in list_includes(source)
        if header.parent.name in DRIVERS - {source.parent.name}
    }
    assert [str(path.parent) for path in users] == ["common/db"]


@pytest.mark.parametrize("directory", [ROOT / "common", *TOOL_DIRECTORIES], ids=lambda d: d.name)
def test_no_files_call_each_other_in_a_cycle(directory):
    assert find_cycle(list_symbol_dependencies(directory)) is None


def test_no_headers_include_each_other_in_a_cycle():
    headers = [*ROOT.glob("cmd/**/*.h"), *ROOT.glob("common/**/*.h")]
    dependencies = {
        header: {
            (ROOT / "common" if len(name.parts) > 1 else header.parent) / name
            for name in list_includes(header)
        }
        for header in headers
    }
    assert find_cycle(dependencies) is None


def test_the_cycle_check_sees_calls_between_files():
    dependencies = list_symbol_dependencies(ROOT / "common/base")
    buffer, memory = PurePath("common/base/buf.c"), PurePath("common/base/memory.c")
    assert memory in dependencies[buffer]
    assert find_cycle(dependencies | {memory: {buffer}}) is not None
