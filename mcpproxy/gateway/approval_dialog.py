"""The question that the client's own dialog shows, and the reading of its answer."""

from __future__ import annotations

from mcpproxy.core.types import Json
from mcpproxy.stores.approval_records import Answer, ApprovalRequest

# Inputs are never cut, and a client's dialog cannot show more than this, so longer ones go to the page.
MAX_DIALOG_CHARACTERS = 10_000


def dialog_for(request: ApprovalRequest) -> Json | None:
    """The params of `elicitation/create`, or None if the call is too long for a dialog."""
    facts = "\n".join(f"{key}: {text}" for key, text in request.facts().items())
    message = f"Run this tool?\n{facts}\nInputs: {request.shown_inputs()}"
    if len(message) > MAX_DIALOG_CHARACTERS:
        return None
    choices = request.choices()
    fields: Json = {}
    always = choices.pop("always", None)
    if len(choices) > 1:
        fields["scope"] = {
            "type": "string",
            "title": "Approve",
            "description": request.small_print(),
            "enum": list(choices),
            # Deprecated in favour of `oneOf`, but the one form of labels that clients of every version take.
            "enumNames": list(choices.values()),
            "default": "once",
        }
    if always:
        description = "Do not ask again for this tool, in any window or folder."
        fields["always"] = {"type": "boolean", "title": always, "description": description, "default": False}
    return {"mode": "form", "message": message, "requestedSchema": {"type": "object", "properties": fields}}


def answer_in(reply: Json, request: ApprovalRequest) -> Answer | None:
    """None if the dialog was dismissed. A scope that was not on offer counts as once."""
    if reply.get("action") != "accept":
        return "decline" if reply.get("action") == "decline" else None
    content = reply["content"] if isinstance(reply.get("content"), dict) else {}
    chosen = "always" if content.get("always") is True else content.get("scope")
    return next((scope for scope in request.choices() if scope == chosen), "once")
