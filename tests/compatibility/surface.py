"""The public surface, as one promise a line. Run as a module, it adds what is new to surface.txt."""

import argparse
import asyncio
import dataclasses
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import memory_rag
from memory_rag import Memory, evaluate, integrations, records, testing
from memory_rag.agent import reply, streams
from memory_rag.cli import build_parser
from memory_rag.evaluate import results
from memory_rag.serve.answering import Answering
from memory_rag.serve.app import create_app
from memory_rag.serve.guard import Access
from memory_rag.serve.mcp_tools import create_server

SNAPSHOT = Path(__file__).with_name("surface.txt")

# The types that public calls return. Their names are private, and their members are not.
_RETURNED = (records, reply, streams, results)
# What only the package makes or reads.
_INNER = re.compile(
    r"Tally|Estimate\.of|(Dataset|Report|Result|Reply)\(\)|Dataset(\.unit_of| has (?!name|questions|metrics|unit))"
)


def current():
    with Memory(embedder=None) as memory:
        return {
            *(line for line in _python() if not _INNER.match(line)),
            *_adapters(),
            *_commands(),
            *_routes(memory),
            *_tools(memory),
        }


def released():
    return set(SNAPSHOT.read_text().splitlines())


def _python():
    public = []
    for module in (memory_rag, evaluate, testing):
        for name in module.__all__:
            public.append(value := getattr(module, name))
            yield f"{module.__name__} has {name}"
            yield from _call(name, value)
    returned = [value for module in _RETURNED for name, value in vars(module).items() if not name.startswith("_")]
    returned = [value for value in returned if inspect.isclass(value) and inspect.getmodule(value) in _RETURNED]
    for kind in filter(inspect.isclass, public + returned):
        yield from _members(kind)


def _adapters():
    """Our own arguments. What a framework's base class adds is the framework's to change."""
    for found in pkgutil.iter_modules(integrations.__path__):
        module = importlib.import_module(f"{integrations.__name__}.{found.name}")
        for kind in (getattr(module, name) for name in module.__all__):
            own = inspect.signature(kind).parameters.keys() & inspect.get_annotations(kind)
            names = own or inspect.signature(kind).parameters
            yield from (f"{module.__name__}.{kind.__name__}() takes {name}" for name in names)


def _members(kind):
    if issubclass(kind, Exception):
        yield from (f"{kind.__name__} is a {base.__name__}" for base in kind.__mro__[1:-2])
        return
    own = [name for base in kind.__mro__ if base.__module__.startswith("memory_rag") for name in vars(base)]
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for name in (name for name in own + fields if not name.startswith("_")):
        if inspect.isroutine(member := getattr(kind, name, None)):
            yield from _call(f"{kind.__name__}.{name}", member)
        else:
            yield f"{kind.__name__} has {name}"


def _call(name, function):
    if inspect.isclass(function) and (issubclass(function, Exception) or getattr(function, "_is_protocol", False)):
        return
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    required = [one.name for one in parameters if one.default is one.empty and "VAR" not in one.kind.name]
    yield f"{name}() requires {', '.join(required) or 'nothing'}"
    for position, one in enumerate(parameters, 1):
        where = f" at {position}" if "POSITIONAL" in one.kind.name else ""
        default = f"={one.default!r}" if isinstance(one.default, str | int | float | None) else ""
        yield f"{name}() takes {one.name}{default}{where}"


def _commands():
    (commands,) = (one for one in build_parser()._actions if isinstance(one, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        required = [(one.option_strings or [one.dest])[0] for one in parser._actions if one.required]
        yield f"memory-rag {name} requires {', '.join(required) or 'nothing'}"
        for action in parser._actions:
            for flag in set(action.option_strings) - {"-h", "--help"}:
                values = action.choices or [""] if action.nargs == 0 else action.choices or ["VALUE"]
                yield from (f"memory-rag {name} {flag} {value}".strip() for value in values)


def _routes(memory):
    spec = create_app(memory, Access(), Answering(upstream=None)).openapi()

    def fields(content):
        names = [media["schema"].get("$ref", "").rpartition("/")[2] for media in content.values() if "schema" in media]
        return [field for name in names for field in spec["components"]["schemas"].get(name, {}).get("properties", ())]

    for path, methods in spec["paths"].items():
        for method, route in methods.items():
            yield (name := f"{method.upper()} {path}")
            given = fields(route.get("requestBody", {}).get("content", {}))
            yield from (f"{name} takes {one}" for one in [*given, *(p["name"] for p in route.get("parameters", ()))])
            answers = [answer for status, answer in route["responses"].items() if status.startswith("2")]
            yield from (f"{name} gives {one}" for answer in answers for one in fields(answer.get("content", {})))


def _tools(memory):
    for tool in asyncio.run(create_server(memory, None, read_only=False).list_tools()):
        yield f"mcp {tool.name} requires {', '.join(tool.input_schema.get('required', ())) or 'nothing'}"
        yield from (f"mcp {tool.name} takes {name}" for name in tool.input_schema["properties"])


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(released() | current())))
