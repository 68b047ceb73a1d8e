"""The `fields` parameter, which trims a reply to the members that it names."""

import re
from typing import Any

from ..errors import make_invalid_error

# For each member, what to keep inside it; None keeps all of it.
Selection = dict[str, "Selection | None"]


def parse_selection(text: str) -> Selection:
    """Read such as `status/state,items(name,size)`."""
    tokens = re.findall(r"[\w*]+|\S", text)[::-1]

    def consume_token(token: str) -> bool:
        return tokens[-1:] == [token] and bool(tokens.pop())

    def read_member(selection: Selection) -> None:
        if not tokens or tokens[-1] in "(),/":
            raise make_invalid_error(f"Invalid field selection {text}")
        name = tokens.pop()
        inner = selection.get(name) or {}
        if consume_token("/") or consume_token("."):
            read_member(inner)
        elif consume_token("("):
            read_members(inner)
            if not consume_token(")"):
                raise make_invalid_error(f"Invalid field selection {text}")
        selection[name] = inner or None

    def read_members(selection: Selection) -> None:
        read_member(selection)
        while consume_token(","):
            read_member(selection)

    selection: Selection = {}
    read_members(selection)
    if tokens:
        raise make_invalid_error(f"Invalid field selection {text}")
    return selection


def select_members(value: Any, selection: Selection | None) -> Any:
    if selection is None or "*" in selection:
        return value
    if isinstance(value, dict):
        return {
            name: select_members(value[name], selection[name])
            for name in value
            if name in selection
        }
    return [select_members(item, selection) for item in value] if isinstance(value, list) else value
