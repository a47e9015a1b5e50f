"""Getting the person's approval for a call: in the client, on a local page, or in a terminal.

An answer comes only from one of those three. The page's link goes to the browser and never into a reply.
"""

from __future__ import annotations

import threading
from functools import partial

import anyio.to_thread

from mcpproxy.core.errors import Blocked, Declined, NeedsApproval, ProxyError
from mcpproxy.core.types import Json, Tool
from mcpproxy.core.workspace import Workspace
from mcpproxy.pages import open_pages as web
from mcpproxy.protocol.client import Caller, ClientRefused
from mcpproxy.stores.approvals import Answer, ApprovalRequest, Approvals

# Inputs are never cut, and a client's dialog cannot show more than this, so longer ones go to the page.
MAX_DIALOG_CHARACTERS = 10_000
# A model that keeps asking must not bury the desktop in tabs.
MAX_OPEN_PAGES = 3
_ELICIT = "elicitation/create"
_PAGE = "approval:"
_SCHEMA = {
    "type": "object",
    "properties": {
        "always": {
            "type": "boolean",
            "title": "Always approve this tool",
            "description": "Do not ask again for this tool, whatever its inputs.",
            "default": False,
        }
    },
}
_ANSWERS: dict[str, tuple[Answer, str, str]] = {
    "once": ("once", "Approved once", "Ask the assistant to try again. You can close this tab."),
    "always": ("always", "Always approved", "Ask the assistant to try again. You can close this tab."),
    "decline": ("decline", "Declined", "The call will not run. You can close this tab."),
}


class Consent:
    """Asks the person behind one connection."""

    def __init__(self, approvals: Approvals, pages: web.Pages, workspace: Workspace) -> None:
        self._approvals, self._pages, self._workspace = approvals, pages, workspace
        self._showing = threading.Lock()

    async def require(self, tool: Tool, inputs: Json, reason: str, caller: Caller) -> str:
        """Returns "once" or "always", as the person approved. Raises NeedsApproval or Declined."""
        request = ApprovalRequest.of(tool, inputs, reason, caller.client.name, self._workspace.folder)
        try:
            return await self._require(request, caller)
        except OSError as error:
            raise Blocked(f"{tool.full_name} needs approval, which could not be recorded: {error}.") from error

    async def _require(self, request: ApprovalRequest, caller: Caller) -> str:
        answer = await anyio.to_thread.run_sync(self._take, request) or await self._elicit(request, caller)
        if answer == "decline":
            raise Declined(f"The user declined the call to {request.tool}. Do not repeat it unless they ask.")
        if answer:
            return answer
        request = await anyio.to_thread.run_sync(self._approvals.submit, request)
        command = f"mcpproxy approve {request.id}"
        if caller.client.terminal:
            advice = f"Run `{command}`, then repeat the call."
        elif await anyio.to_thread.run_sync(self._show, request):
            advice = (
                f"A page has opened in their browser; they can also run `{command}` in their own terminal. "
                "Tell them, and once they have answered, repeat the call with the same inputs."
            )
        else:
            advice = f"Ask them to run `{command}` in their own terminal, then repeat the call with the same inputs."
        raise NeedsApproval(f"{request.tool} needs the user's approval. {advice}", request_id=request.id)

    def _take(self, request: ApprovalRequest) -> Answer | None:
        found = self._approvals.take(request)
        self._close_answered_pages()
        return found

    async def _elicit(self, request: ApprovalRequest, caller: Caller) -> Answer | None:
        """The answer given in the client's own dialog, or None if it cannot ask."""
        if not caller.client.supports(_ELICIT, {"mode": "form"}):
            return None
        facts = "\n".join(f"{key}: {text}" for key, text in request.facts().items())
        message = f"Run this tool?\n{facts}\nInputs: {request.shown_inputs()}"
        if len(message) > MAX_DIALOG_CHARACTERS:
            return None
        try:
            reply = await caller.ask(_ELICIT, {"mode": "form", "message": message, "requestedSchema": _SCHEMA})
        except ClientRefused:
            return None
        if reply.get("action") == "decline":
            return "decline"
        if reply.get("action") != "accept":
            # A client with nobody at it dismisses every dialog, so leave the person another way.
            request = await anyio.to_thread.run_sync(self._approvals.submit, request)
            raise Declined(
                f"The request to approve {request.tool} was dismissed. Repeat the call only if the user asks. "
                f"They can also approve it in their own terminal: mcpproxy approve {request.id}"
            )
        content = reply.get("content")
        if isinstance(content, dict) and content.get("always") is True:
            await anyio.to_thread.run_sync(self._approvals.approve_always, request)
            return "always"
        return "once"

    def _show(self, request: ApprovalRequest) -> bool:
        """Whether the request is on a page in the person's browser."""
        from mcpproxy.pages.browser import has_browser, open_browser

        with self._showing:
            pages = self._pages.find(_PAGE)
            if _PAGE + request.id in pages:
                return True
            if len(pages) >= MAX_OPEN_PAGES or not has_browser():
                return False
            try:
                page = self._pages.open(_PAGE + request.id, partial(self._page, request))
            except ProxyError:
                return False
        opened = open_browser(page.url)
        if not opened:
            page.close()
        return opened

    def _close_answered_pages(self) -> None:
        if pages := self._pages.find(_PAGE):
            waiting = {_PAGE + request.id for request in self._approvals.requests() if request.state == "waiting"}
            for key in pages.keys() - waiting:
                pages[key].close()

    def _page(self, request: ApprovalRequest, visit: web.PageRequest) -> web.PageReply:
        from mcpproxy.pages.html import approval_form, notice

        if not any(other.id == request.id and other.state == "waiting" for other in self._approvals.requests()):
            return web.PageReply(
                notice("Nothing to approve", "This request was answered or has expired."), 410, done=True
            )
        if visit.method == "GET" or visit.form.get("answer") not in _ANSWERS:
            form = approval_form(request.facts(), request.shown_inputs())
            return web.PageReply(form, 200 if visit.method == "GET" else 400)
        answer, title, text = _ANSWERS[visit.form["answer"]]
        self._approvals.answer(request.id, answer)
        return web.PageReply(notice(title, text), done=True)
