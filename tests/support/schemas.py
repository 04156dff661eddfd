"""Derives the JSON Schemas from the result classes.

After adding a key, write them again with `python -m tests.support.schemas`.
"""

import dataclasses
import json
import re
import sys
import types
import typing
from pathlib import Path

import snapdiff
from snapdiff.model import comparison, query_results, report, serialize, timeline

FOLDER = Path(snapdiff.__file__).with_name("schemas")
RESULTS = {
    "diff": report.Report,
    "show": query_results.Contents,
    "why": query_results.Explanation,
    "sql": query_results.QueryResult,
    "trend": timeline.Forecast,
    "compare": comparison.Comparison,
}
# The names under `$defs` are public, so these classes keep the names that they were released with.
RELEASED_NAMES = {"ProcessVerdict": "Covered", "ProcessTrend": "Watched"}
PLAIN = {str: "string", int: "integer", float: "number", bool: "boolean", types.NoneType: "null"}


def of_class(cls, definitions):
    public = [field for field in dataclasses.fields(cls) if field.metadata != serialize.PRIVATE]
    scope = vars(timeline) | vars(sys.modules[cls.__module__])  # a report imports that module only for its types
    return {
        "description": " ".join(cls.__doc__.split())
        if not cls.__doc__.startswith(f"{cls.__name__}(")
        else cls.__name__,
        "type": "object",
        "properties": {field.name: of_type(eval(field.type, scope), definitions) for field in public},
        "required": [field.name for field in public],
    }


def of_type(hint, definitions):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if dataclasses.is_dataclass(hint):
        name = RELEASED_NAMES.get(hint.__name__, hint.__name__)
        definitions[name] = of_class(hint, definitions)
        return {"$ref": f"#/$defs/{name}"}
    if hint is typing.Any:
        return {}
    if origin is typing.Literal:
        return {"enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": of_type(arguments[0], definitions)}
    if origin is dict:
        return {"type": "object", "additionalProperties": of_type(arguments[1], definitions)}
    if all(argument in PLAIN for argument in arguments) and arguments:
        return {"type": [PLAIN[argument] for argument in arguments]}
    return {"anyOf": [of_type(argument, definitions) for argument in arguments]} if arguments else {"type": PLAIN[hint]}


def schema_of(command):
    definitions = {}
    body = of_class(RESULTS[command], definitions)
    body["properties"] = {"schema": {"const": serialize.SCHEMA}, **body["properties"]}
    body["required"].insert(0, "schema")
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"snapdiff {command} --format json"}
    return heading | body | {"$defs": definitions}


def compact(schema):
    """One line for each key."""
    text = json.dumps(schema, indent=1)
    return (
        re.sub(r'(?ms)^( +)("required": \[.*?\]|"(?!properties|\$defs|[A-Z])\w+": \{\n.*?^\1\})', one_line, text) + "\n"
    )


def one_line(match):
    return match[1] + " ".join(match[2].split())


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in RESULTS:
        (FOLDER / f"{name}.json").write_text(compact(schema_of(name)))
