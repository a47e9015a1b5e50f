"""Windows' credential store, in place of the keyring library's way of using it.

That way keeps the latest entry under the service's own name, and moves the one before to `name@service`. So an old
value lingers there after a change, and since Windows ignores case in those names, `token` replaces `TOKEN`.
"""

from __future__ import annotations

from typing import Any

from mcpproxy.core.types import digest


class WindowsVault:
    """Reads all that the library has written. What it writes the library can read, unless two names differ by case."""

    def __init__(self, backend: Any) -> None:
        # The library has no public way to address one credential.
        self._read, self._write, self._delete = (
            backend._read_credential,
            backend._set_password,
            backend._delete_password,
        )

    def get_password(self, service: str, name: str) -> str | None:
        return next((value for _, value in self._held(service, name)), None)

    def set_password(self, service: str, name: str, value: str) -> None:
        _, usual, spare = _targets(service, name)
        occupant = self._read(usual)
        target = usual if occupant is None or occupant["UserName"] == name else spare
        self._write(target, name, value)
        for other, _ in self._held(service, name):
            if other != target:
                self._delete(other)

    def delete_password(self, service: str, name: str) -> None:
        # The one that is read first goes last, so that a failure never brings an older value back.
        for target, _ in reversed(self._held(service, name)):
            self._delete(target)

    def _held(self, service: str, name: str) -> list[tuple[str, str]]:
        """The targets that hold exactly this name, with their values, newest first."""
        found = ((target, self._read(target)) for target in _targets(service, name))
        return [(target, entry.value) for target, entry in found if entry and entry["UserName"] == name]


def _targets(service: str, name: str) -> tuple[str, str, str]:
    return service, f"{name}@{service}", f"{name}#{digest(name)[:8]}@{service}"
