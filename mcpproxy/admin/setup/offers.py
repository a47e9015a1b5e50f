"""The questions that `setup` puts to the person once the servers have listed their tools."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from mcpproxy.core.types import Tool
from mcpproxy.policy.marks import is_for_model, view_uri

# The others are terminals, or editors that show no MCP Apps.
CLIENTS_WITH_VIEWS = ("claude-desktop", "vscode", "cursor", "codex")
# A tool that does not say what it is may be destructive too.
RISKY = ("@destructive", "@unmarked")
OfferKind = Literal["login", "views", "direct", "confirm_destructive", "log_inputs"]


@dataclass(frozen=True)
class Offer:
    """A question for yes or no. `default` is the answer where nobody can be asked."""

    kind: OfferKind
    question: str
    default: bool = False
    worth_asking: bool = True
    """False where it changes nothing today, so that only an answer given in advance should count."""


Answer = Callable[[Offer], bool]
LOG_INPUTS = Offer(
    "log_inputs", "Should the activity log keep each call's inputs? They stay on this machine, with secrets masked."
)


def with_views(tools: Sequence[Tool]) -> list[Tool]:
    """The tools whose results a client can show in a view. That works only for a tool that is listed itself."""
    return [tool for tool in tools if view_uri(tool) and is_for_model(tool)]
