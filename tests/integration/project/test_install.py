"""`make install` and `make deb` from a fresh clone."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SYNC = """
    state-get state | db-extract "$PG_URL" --table t --cursor u --state - |
      to-ndjson | gzip-chunk | bq-load "$DATASET.t" | bq-merge | state-put state
"""


def list_help_options(sh, tool):
    return set(re.findall(r"^  (--[\w-]+)", sh([tool, "--help"]).stdout, re.M))


def run_completion(sh, usr, tool, before, word):
    file = usr / "share/bash-completion/completions" / tool
    return sh(f"""
        source {file}; function=$(complete -p {tool} | cut -d' ' -f5)
        $function {tool} '{word}' '{before}'; echo "${{COMPREPLY[@]}}"
    """).stdout.split()


def test_setup_without_micromamba_rejects_minio_before_it_installs_anything(sh):
    sh("mkdir bin; for name in awk dirname xargs echo; do ln -s $(type -P $name) bin; done")
    result = sh.fails(f"PATH=$PWD/bin {ROOT}/scripts/setup test")
    assert result.stderr.splitlines()[0].startswith("setup: only conda-forge has minio-server=")
    assert "put micromamba, or a 'minio' server" in result.stderr
    assert sh("ls -A ~").lines == []


@pytest.mark.timeout(600)
def test_a_clone_installs_directly_and_as_a_package(sh, pg, bq):
    """One test, so that both ways share one build; unoptimised, since that is quicker."""
    sh(["git", "clone", "--quiet", ROOT, "clone"])
    make = "make -C clone -s -j2 CFLAGS=-O0"
    sh(f'{make} install PREFIX="$PWD/local"; {make} deb; mv clone/build/*.deb .', timeout=500)
    sh(f'{make} install DESTDIR="$PWD/gone"; {make} uninstall DESTDIR="$PWD/gone"')
    assert sh("find gone -type f").lines == []
    tools = sorted(path.name for path in (sh.dir / "clone/build/bin").iterdir())
    shutil.rmtree(sh.dir / "clone")

    # With no record of other packages dpkg misses the libraries; not so with this machine's.
    dpkg = 'PATH=$PATH:/usr/sbin:/sbin dpkg --root="$PWD/root" --log=log --force-not-root -i *.deb'
    sh("mkdir -p root/var/lib/dpkg; touch root/var/lib/dpkg/status")
    missing = sh.fails(dpkg).stderr
    for name in ("libpq5", "libyaml", "libcurl", "tzdata"):
        assert f"depends on {name}" in missing, missing
    sh(f"cp /var/lib/dpkg/status root/var/lib/dpkg; {dpkg}")

    pg.sql("CREATE TABLE t (id serial PRIMARY KEY, u timestamptz DEFAULT now())")
    for count, usr in enumerate([sh.dir / "local", sh.dir / "root/usr"], 1):
        sh.env["PATH"] = f"{usr}/bin:/usr/bin:/bin"
        assert sorted(path.name for path in (usr / "bin").iterdir()) == tools
        assert (usr / "share/doc/diffsync/examples/digdag/one-task.dig").exists()
        for tool in tools:
            assert list(usr.glob(f"share/man/man1/{tool}.1*")), tool
            assert set(run_completion(sh, usr, tool, tool, "--")) == list_help_options(sh, tool)
        assert run_completion(sh, usr, "bq-load", "--mode", "") == ["stage", "append", "replace"]
        assert run_completion(sh, usr, "bq-load", "--backup", "-") == []
        pg.sql("INSERT INTO t DEFAULT VALUES")
        sh(SYNC)
        assert len(bq.rows("t")) == count
