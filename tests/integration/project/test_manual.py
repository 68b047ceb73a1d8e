"""Each tool's options and environment variables against the manual."""

import fnmatch
import re

import pytest
from test_install import ROOT, list_help_options

TOOLS = sorted(path.parent.name for path in ROOT.glob("cmd/*/main.c"))
# Pages that describe options for several tools, and those tools.
SHARED_PAGES = {"diffsync.7": TOOLS, "diffsync-bigquery.7": ["bq-load", "bq-merge"]}
DEVELOPER_PAGES = {"diffsync-hacking.7", "diffsync-speed.7", "diffsync-testing.7"}
# libpq and libcurl read these; TZ is named as having no effect.
NOT_READ_BY_US = {"PGPASSWORD", "https_proxy", "no_proxy", "TZ"}
# Any string that starts like this is taken for a variable, however it reaches getenv().
VARIABLE_PREFIXES = "AWS_|CLOUDSDK_|DIFFSYNC_|GCE_|GCLOUD_|GOOGLE_|MYSQL_|PG"
VARIABLE_IN_C = re.compile(
    rf'(?:\b(?:getenv|env_\w+)\(\s*|\b(?:variable =|\w+_VARIABLE) |(?="(?:{VARIABLE_PREFIXES})))'
    r'"(\w+)(?:%s)?"'
)


def find_options(text):
    return {f"-{option}" for option in re.findall(r"\bFl (-[\w-]+)", text)}


def list_page_options(name):
    """Those that a page offers as its own, and those that it says anything about."""
    page = (ROOT / "man" / name).read_text()
    items = re.findall(r"^\.It (?!.* Ta ).*|^\.Op .*", page, re.M)
    body = re.sub(r"^\.Sh SYNOPSIS$.*?(?=^\.Sh )", "", page, flags=re.M | re.S)
    for option, choices in re.findall(r"^\.Op (Fl -[\w-]+) Cm (.*)", page, re.M):
        if all(f"\n.It Cm {choice}\n" in body for choice in choices.split(" | ")):
            body += option + "\n"  # described by its choices
    return find_options("\n".join(items)), find_options(body)


@pytest.mark.parametrize("tool", TOOLS)
def test_help_and_the_manual_list_the_same_options(sh, tool):
    """A C tool prints its help from the table that it parses by, so that hides no option."""
    listed, mentioned = list_page_options(f"{tool}.1")
    shared = set().union(
        *(list_page_options(page)[0] for page, tools in SHARED_PAGES.items() if tool in tools)
    )
    offered = list_help_options(sh, tool)
    assert listed - mentioned - shared == set(), "only the synopsis has these"
    # A page may name a few of BigQuery's shared options, and leave their description there.
    borrowed = mentioned & list_page_options("diffsync-bigquery.7")[0] & offered
    assert listed | shared | (borrowed if tool.startswith("bq-") else set()) == offered


def test_the_tools_read_just_the_variables_in_the_manual():
    sources = [*ROOT.glob("cmd/*/*.[ch]"), *ROOT.glob("common/**/*.[ch]")]
    read = {name for path in sources for name in VARIABLE_IN_C.findall(path.read_text())}
    pages = [page for page in ROOT.glob("man/*") if page.name not in DEVELOPER_PAGES]
    lines = re.findall(r"\bEv (.*)", "\n".join(page.read_text() for page in pages))
    documented = set(re.findall(r"(?:^|, |Ev )(?!Ev )([\w*]+)", "\n".join(lines), re.M))

    families = [name for name in documented if name.endswith("*")]
    in_families = {name for family in families for name in fnmatch.filter(read, family)}
    assert read - documented - in_families == set()
    assert documented - read - set(families) <= NOT_READ_BY_US
