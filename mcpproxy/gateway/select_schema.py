"""Leaving out the definitions that a schema never uses. A server made from OpenAPI may give each tool all of them."""

from __future__ import annotations

import re

from mcpproxy.core.types import Json, compact

# A smaller saving is not worth a schema that differs from the server's.
LEAST_SAVING = 500
_NAME = r"[A-Za-z0-9_.-]+"
_POINTED_AT = re.compile(rf'/({_NAME})(?=["/])')
# With one of these, a definition can be reached without a pointer.
_OWN_ADDRESS = re.compile(r'"(?:\$id|id|\$anchor|\$dynamicAnchor|\$recursiveAnchor)":["t]')


def without_unused_definitions(schema: Json) -> Json:
    """A schema that accepts the same inputs. A definition stays wherever that is in doubt."""
    keys = [key for key in ("$defs", "definitions") if isinstance(schema.get(key), dict)]
    if len(keys) != 1:
        return schema
    definitions = schema[keys[0]]
    rest = {key: value for key, value in schema.items() if key not in keys}
    texts = {name: compact(definition) for name, definition in definitions.items()}
    unused = {name for name, text in texts.items() if re.fullmatch(_NAME, name) and not _OWN_ADDRESS.search(text)}
    unread = [compact(rest), *(texts[name] for name in texts.keys() - unused)]
    while unread:
        reached = unused.intersection(_POINTED_AT.findall(unread.pop()))
        unused -= reached
        unread += [texts[name] for name in reached]
    if sum(len(texts[name]) for name in unused) < LEAST_SAVING:
        return schema
    used = {name: definition for name, definition in definitions.items() if name not in unused}
    return {**rest, keys[0]: used} if used else rest
