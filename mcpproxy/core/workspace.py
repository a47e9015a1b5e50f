"""Where a client runs. Its servers and hooks start there, and never in another client's place."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Workspace:
    """The environment and working directory of one client. The defaults are those of this process."""

    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    cwd: str | None = None
    """None stands for this process's directory, which a child inherits even after it was renamed or deleted."""

    @property
    def folder(self) -> str:
        """The directory's real path, or empty text if it was deleted."""
        try:
            return os.path.realpath(self.cwd or os.curdir)
        except OSError:
            return ""

    def resolve(self, path: str) -> str:
        """A path as this client means it: `~` is the home folder, and a relative path starts at the directory."""
        return os.path.join(self.folder, os.path.expanduser(path))  # noqa: PTH111, PTH118 - Path would drop "./"
