"""A flattened view of ZetaSQL's syntax trees, whose messages represent inheritance as nesting."""

from collections.abc import Iterator
from typing import Any

from ..bigquery.schema import Type
from .protos import decode_type

TREE_PREFIXES = ("Resolved", "AST", "Any")


class Node:
    """Has the fields of its message and of that message's parents; enums read as names."""

    def __init__(self, message: Any) -> None:
        self.wrapped = message
        while message.DESCRIPTOR.name.startswith("Any"):
            message = getattr(message, message.WhichOneof("node"))
        self.unwrapped = message
        name = message.DESCRIPTOR.name
        self.kind: str = name.removeprefix("Resolved").removeprefix("AST").removesuffix("Proto")

    def iterate_levels(self) -> Iterator[Any]:
        message = self.unwrapped
        yield message
        while "parent" in message.DESCRIPTOR.fields_by_name:
            message = message.parent
            yield message

    def find_owner(self, name: str) -> Any:
        """The message that holds the field `name`."""
        for message in self.iterate_levels():
            if name in message.DESCRIPTOR.fields_by_name:
                return message
        raise AttributeError(f"{self.kind} has no {name}")

    def __getattr__(self, name: str) -> Any:
        message = self.find_owner(name)
        field, value = message.DESCRIPTOR.fields_by_name[name], getattr(message, name)
        repeated = field.label == field.LABEL_REPEATED
        if field.enum_type:
            names = field.enum_type.values_by_number
            value = [names[item].name for item in value] if repeated else names[value].name
        elif field.message_type and not repeated and not message.HasField(name):
            value = None
        elif field.message_type and field.message_type.name.startswith(TREE_PREFIXES):
            value = list(map(Node, value)) if repeated else Node(value)
        setattr(self, name, value)
        return value

    @property
    def value_type(self) -> Type:
        return decode_type(self.type)

    @property
    def function_name(self) -> str:
        return str(self.function.name).partition(":")[2] if self.kind.endswith("Call") else ""

    def iterate_children(self) -> Iterator["Node"]:
        for message in self.iterate_levels():
            for field, _ in message.ListFields():
                if field.name != "parent" and field.message_type:
                    value = getattr(self, field.name)
                    items = value if isinstance(value, list) else [value]
                    yield from (item for item in items if isinstance(item, Node))

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.iterate_children():
            yield from child.walk()

    def contains(self, *kinds: str) -> bool:
        return any(node.kind in kinds for node in self.walk())
