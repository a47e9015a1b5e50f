"""The shapes of the proxy's own replies. They are sent as JSON, and the Python library returns them as they are."""

from typing import Literal, NotRequired, TypedDict

from mcpproxy.core.types import Json


class ListedTool(TypedDict):
    """A tool in a search reply. It has either `input_schema` or `schema_omitted`."""

    name: str
    description: str
    input_schema: NotRequired[Json]
    schema_omitted: NotRequired[bool]
    signature: NotRequired[str]
    """The inputs in one line, where the schema was left out for size."""
    shown_above: NotRequired[bool]
    """An earlier task of this reply has the schema."""
    returns: NotRequired[str]
    """The fields of the result, from the output schema."""
    annotations: NotRequired[Json]
    needs: NotRequired[dict[str, list[str]]]
    """For each required id that the task lacks, the tools that can supply it."""
    scores: NotRequired[dict[str, float]]


class TaskReply(TypedDict):
    """What was found for one task."""

    task: str
    match: Literal["good", "weak", "none"]
    tools: list[ListedTool]
    more: NotRequired[list[str]]
    """The names of the next candidates."""
    note: NotRequired[str]
    unavailable: NotRequired[list[str]]
    """The apps that `note` names as fitting but unusable."""


class SelectReply(TypedDict):
    """The reply of select_tools."""

    query_id: str
    ranking: Literal["full", "partial", "keyword"]
    instructions: NotRequired[dict[str, str]]
    """The own instructions of each app that has a task's first tool."""
    results: list[TaskReply]
    note: NotRequired[str]


class AppSummary(TypedDict):
    """One app in the reply of list_apps."""

    name: str
    description: str
    connected: bool
    status: str
    tool_count: int
    detail: str


class AppsReply(TypedDict):
    """The reply of list_apps without an `app`."""

    apps: list[AppSummary]
    note: NotRequired[str]
    config_error: NotRequired[str]


class ToolSummary(TypedDict):
    """A tool's full name and the first line of its description."""

    name: str
    description: str


class AppToolsReply(TypedDict):
    """The reply of list_apps with an `app`: one page of its tools."""

    tools: list[ToolSummary]
    next_cursor: str | None
    instructions: NotRequired[str]
    note: NotRequired[str]
    status: NotRequired[str]
    detail: NotRequired[str]
    url: NotRequired[str]
    """Where the person can log in or enter a missing secret."""
