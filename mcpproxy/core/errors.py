"""The error tree, arranged by what the caller can do next. `error` is what a model sees.

ProxyError                 the message says what happened and what to do
├─ ConfigError             fix the config
├─ KeyringUnavailable      unlock or install a keyring
├─ InvalidRequest          send something else
│  ├─ UnknownTool
│  └─ InvalidInputs
├─ Blocked                 a rule, a hook or the person said no
│  ├─ Declined
│  └─ ToolChanged
├─ NeedsApproval           wait for the person, then repeat the call
├─ NeedsAuthorization
│  ├─ MissingSecret
│  └─ CredentialsRejected
├─ AppUnavailable          the server could not be reached; nothing ran
├─ UpstreamError           the server answered with a JSON-RPC error
└─ OutcomeUnknown          the call may have run
   └─ CallTimeout
"""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from mcpproxy.core.types import Json, compact, text_block

ERROR_MARK = "mcpproxy/error"
Ran = Literal["no", "yes", "unknown"]


class ProxyError(Exception):
    error: ClassVar[str] = "app_unavailable"
    ran: Ran = "no"

    def __init__(self, message: str, *, ran: Ran | None = None, **extra: Any) -> None:
        super().__init__(message)
        self.message = message
        self.extra = extra
        if ran is not None:
            self.ran = ran

    def result(self) -> Json:
        """The tool result that tells a model about this failure."""
        payload = {"error": self.error, "message": self.message, "ran": self.ran, **self.extra}
        return {"content": [text_block(compact(payload))], "isError": True, "_meta": {ERROR_MARK: self.error}}


class ConfigError(ProxyError):
    error = "config_error"


class KeyringUnavailable(ProxyError):
    pass


class InvalidRequest(ProxyError):
    error = "invalid_request"


class UnknownTool(InvalidRequest):
    error = "unknown_tool"


class InvalidInputs(InvalidRequest):
    error = "invalid_inputs"


class Blocked(ProxyError):
    error = "blocked"


class Declined(Blocked):
    error = "declined"


class ToolChanged(Blocked):
    error = "tool_changed"


class NeedsApproval(ProxyError):
    error = "needs_approval"


class NeedsAuthorization(ProxyError):
    error = "needs_authorization"


class MissingSecret(NeedsAuthorization):
    def __init__(self, name: str) -> None:
        super().__init__(f"The keyring has no secret {name}. Store it with: mcpproxy secret set {name}")
        self.name = name


class CredentialsRejected(NeedsAuthorization):
    """The server turned down what the config gives it, so no link can help."""


class AppUnavailable(ProxyError):
    pass


class UpstreamError(ProxyError):
    error = "upstream_error"
    ran = "unknown"
    server_message: str | None = None


class OutcomeUnknown(ProxyError):
    error = "outcome_unknown"
    ran = "unknown"


class CallTimeout(OutcomeUnknown):
    error = "timeout"
