"""The example blocks of the README and the manual, as a reader sees them."""

import re
import textwrap
from dataclasses import dataclass

from helpers.services.paths import ROOT

FENCE = re.compile(r"^ *(?:```|~~~)(.*?)\n(.*?)^ *(?:```|~~~)$", re.M | re.S)
DISPLAY = re.compile(r"^\.Bd ([^\n]*)\n(.*?)^\.Ed$|((?:^\.D[l1] [^\n]*\n)+)", re.M | re.S)
ESCAPES = {r"\e": "\\", r"\(dq": '"', r"\(aq": "'", r"\&": "", r"\-": "-"}


@dataclass(frozen=True)
class Block:
    location: str
    text: str
    is_sample: bool  # marked as output or a file's contents


def _format_location(name: str, page: str, offset: int) -> str:
    return f"{name}:{len(page[:offset].splitlines()) + 1}"


def parse_markdown_blocks(name: str, page: str) -> list[Block]:
    unlisted_example = re.search(r"^(    |\t).*|`[^`\n]* \| [^`\n]*`", _extract_prose(page), re.M)
    assert not unlisted_example, (
        f"{name}: put this in a fenced block, so that it is run: {unlisted_example[0]}"
    )
    return [
        Block(
            _format_location(name, page, match.start()),
            textwrap.dedent(match[2]),
            match[1] == "text",
        )
        for match in FENCE.finditer(page)
    ]


def _extract_prose(page: str) -> str:
    return re.sub(r"^\|.*", "", FENCE.sub("", page), flags=re.M)


def parse_mdoc_blocks(name: str, page: str) -> list[Block]:
    unlisted_example = re.search(r"^\.(nf|EX|Bd|Dl|D1)\b.*", DISPLAY.sub("", page), re.M)
    assert not unlisted_example, (
        f"{name}: write this as .Bd -literal or .Dl, so that it is run: {unlisted_example[0]}"
    )
    blocks = []
    for match in DISPLAY.finditer(page):
        source = match[2] or re.sub(r"^\.D[l1] ", "", match[3], flags=re.M)
        text = re.sub(r"\\(\(..|.)", lambda escape: ESCAPES[escape[0]], source, flags=re.S)
        is_sample = "-unfilled" in (match[1] or "")
        blocks.append(Block(_format_location(name, page, match.start()), text, is_sample))
    return blocks


def list_blocks() -> list[Block]:
    blocks = parse_markdown_blocks("README.md", (ROOT / "README.md").read_text())
    for path in sorted(ROOT.glob("man/*")):
        blocks += parse_mdoc_blocks(path.name, path.read_text())
    return blocks
