"""A form for a tool's input schema, and the inputs that a filled form stands for."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from mcpproxy.core.errors import InvalidInputs
from mcpproxy.core.types import Json

MAX_REFERENCES = 8


@dataclass(frozen=True)
class FormField:
    """One input. `key` names it in the form, since the input's own name may be any text."""

    key: str
    name: str
    kind: Literal["text", "number", "choice", "lines", "json"]
    type_name: str
    required: bool
    description: str
    default: str
    choices: dict[str, str]
    """Labels, by the JSON of their values."""


def form_fields(schema: Json) -> list[FormField]:
    """Required inputs come first. What no plain control can express is typed as JSON."""
    properties, required = schema.get("properties"), schema.get("required")
    fields = [
        _field(f"input-{number}", name, _plain(part, schema), isinstance(required, list) and name in required, schema)
        for number, (name, part) in enumerate(properties.items() if isinstance(properties, dict) else ())
    ]
    return sorted(fields, key=lambda field: not field.required)


def read_inputs(schema: Json, form: Mapping[str, str]) -> Json:
    """An optional input that was left empty is left out. The form's `more` adds inputs as a JSON object."""
    inputs: Json = {}
    for field in form_fields(schema):
        text = form.get(field.key, "").replace("\r\n", "\n")
        if field.kind == "text" and (text or field.required):
            inputs[field.name] = text
        elif field.kind == "lines" and (text.strip() or field.required):
            inputs[field.name] = [line for line in text.split("\n") if line.strip()]
        elif text.strip():
            inputs[field.name] = _parsed(field.name, text, "a number" if field.kind == "number" else "JSON")
    more = _parsed("More inputs", form.get("more", "").strip() or "{}", "JSON")
    if not isinstance(more, dict):
        raise InvalidInputs('More inputs must be a JSON object, such as {"name": "value"}.')
    return inputs | more


def _parsed(name: str, text: str, expected: str) -> object:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise InvalidInputs(f"{name} must be {expected}: {error}.") from error
    return value


def _field(key: str, name: str, schema: Json, required: bool, root: Json) -> FormField:
    type_name = schema["type"] if isinstance(schema.get("type"), str) else "JSON"
    values = schema.get("enum", [True, False] if type_name == "boolean" else None)
    choices = {json.dumps(value): _label(value) for value in values} if isinstance(values, list) else {}
    kind: Literal["text", "number", "choice", "lines", "json"] = "json"
    if choices:
        kind = "choice"
    elif type_name == "string":
        kind = "text"
    elif type_name in ("integer", "number"):
        kind = "number"
    elif type_name == "array" and _plain(schema.get("items"), root).get("type") == "string":
        kind = "lines"
    default = _label(schema["default"]) if schema.get("default") is not None else ""
    return FormField(key, name, kind, type_name, required, str(schema.get("description", "")), default, choices)


def _plain(schema: object, root: Json) -> Json:
    """The schema with local references followed, and without the `null` that optional inputs often allow."""
    found = dict(schema) if isinstance(schema, dict) else {}
    for _ in range(MAX_REFERENCES):
        inner: object = None
        options = found.pop("anyOf", None) or found.pop("oneOf", None)
        if isinstance(options, list):
            options = [option for option in options if option != {"type": "null"}]
            inner = options[0] if len(options) == 1 else None
        elif (reference := str(found.pop("$ref", ""))).startswith("#/"):
            inner = root
            for part in reference[2:].split("/"):
                inner = inner.get(part) if isinstance(inner, dict) else None
        if not isinstance(inner, dict):
            break
        found = inner | found
    if isinstance(found.get("type"), list) and len(types := [t for t in found["type"] if t != "null"]) == 1:
        found["type"] = types[0]
    return found


def _label(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
