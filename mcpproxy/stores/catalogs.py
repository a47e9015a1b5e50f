"""What each server offers, cached on disk so that searching and listing start nothing."""

from __future__ import annotations

import dataclasses
import json
import logging
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mcpproxy.core.files import stamp, write_atomic
from mcpproxy.core.paths import Paths
from mcpproxy.core.types import Json, Tool, compact, digest
from mcpproxy.core.workspace import Workspace
from mcpproxy.stores.config.expand import variable_names
from mcpproxy.stores.config.model import ServerConfig

VERSION = 1
# One server name has a catalog for each directory or variable value that it was started with.
KEPT_PER_SERVER = 20
logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Catalog:
    """What one server offered when it was last listed."""

    tools: list[Tool] = field(default_factory=list)
    resources: list[Json] = field(default_factory=list)
    templates: list[Json] = field(default_factory=list)
    prompts: list[Json] = field(default_factory=list)
    capabilities: Json = field(default_factory=dict)
    description: str = ""
    instructions: str = ""
    problems: list[str] = field(default_factory=list)
    """What was skipped while listing, and why."""
    declared: list[str] = field(default_factory=list)
    """The client capabilities under which it was listed. Some servers list more tools for more."""
    legacy_only: bool = False
    """Whether the server is known not to speak the modern protocol, so that it need not be probed."""

    def to_json(self) -> Json:
        data = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {**data, "tools": [tool.definition for tool in self.tools]}


class CatalogStore:
    """The cached catalogs that hold for one workspace, since an entry can mean another server in another."""

    def __init__(self, paths: Paths, workspace: Workspace | None = None) -> None:
        self._workspace = workspace or Workspace()
        self._folder = paths.cache / "catalogs"

    def path(self, server: ServerConfig) -> Path:
        variables = {name: self._workspace.env.get(name) for name in variable_names(server)}
        directory = entry_directory(server, self._workspace)
        identity = [server.command, server.args, server.env, server.url, server.headers, variables, directory]
        return self._folder / f"{server.name}.{digest(identity)[:16]}.json"

    def stamp(self) -> object:
        """Changes when any process stores a catalog."""
        return stamp(self._folder)

    def load(self, server: ServerConfig) -> Catalog | None:
        """The catalog cached for exactly this entry; None if there is none or it is damaged."""
        try:
            header, _, body = self.path(server).read_bytes().partition(b"\n")
            if header != _header(body):
                return None
            data = json.loads(body)
            return Catalog(**{**data, "tools": [Tool(server.name, definition) for definition in data["tools"]]})
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def save(self, server: ServerConfig, catalog: Catalog) -> None:
        """A cache that cannot be written costs only a listing at the next start."""
        body = compact(catalog.to_json()).encode()
        try:
            write_atomic(self.path(server), _header(body) + b"\n" + body, durable=False)
            for old in sorted(self._files(server.name), key=lambda path: path.stat().st_mtime)[:-KEPT_PER_SERVER]:
                old.unlink()
        except OSError as error:
            logger.warning("The catalog of %s was not cached: %s", server.name, error)

    def forget(self, name: str) -> None:
        for path in self._files(name):
            with suppress(OSError):
                path.unlink()

    def _files(self, name: str) -> list[Path]:
        return list(self._folder.glob(f"{name}.*.json"))


def _header(body: bytes) -> bytes:
    return compact({"version": VERSION, "crc32": zlib.crc32(body)}).encode()


def entry_directory(server: ServerConfig, workspace: Workspace) -> str | None:
    """The working directory, if the entry means something else in another one."""
    if server.cwd:
        folder = os.path.expanduser(server.cwd)  # noqa: PTH111
        return folder if "${" in folder or Path(folder).is_absolute() else str(Path(workspace.folder, folder))
    command = server.command or ""
    words = [command] if "/" in command or os.sep in command else []
    words += [arg.rpartition("=")[2] for arg in server.args]
    relative = [word for word in words if word and not Path(word).is_absolute()]
    here = Path(workspace.cwd or "")
    if any(word.startswith(("./", "../", ".\\")) or os.path.lexists(here / word) for word in relative):
        return workspace.folder
    return None
