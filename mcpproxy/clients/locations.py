"""Where each client keeps its servers, on each system."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

SERVERS_KEY = {"vscode": "servers", "codex": "mcp_servers", "zed": "context_servers"}
PROJECT_FILES = {
    "cursor": ".cursor/mcp.json",
    "vscode": ".vscode/mcp.json",
    "windsurf": ".devin/mcp_config.json",
    "codex": ".codex/config.toml",
    "gemini": ".gemini/settings.json",
    "zed": ".zed/settings.json",
}


@dataclass(frozen=True)
class Machine:
    """The person's folders and variables, from which every client's files are found."""

    home: Path
    cwd: Path
    env: Mapping[str, str]
    platform: str = sys.platform
    system: Path = Path("/")
    """The root of the folders that an administrator fills, on macOS and Linux."""

    @classmethod
    def here(cls) -> Machine:
        return cls(Path.home(), Path.cwd(), os.environ)

    def folder(self, variable: str, default: Path) -> Path:
        return Path(self.env[variable]).absolute() if self.env.get(variable) else default

    @property
    def dot_config(self) -> Path:
        """The folder of programs that use ~/.config on macOS too."""
        if self.platform == "win32":
            return self.folder("APPDATA", self.home / "AppData/Roaming")
        return self.folder("XDG_CONFIG_HOME", self.home / ".config")

    @property
    def applications(self) -> Path:
        return self.home / "Library/Application Support" if self.platform == "darwin" else self.dot_config

    @property
    def claude_folder(self) -> Path:
        return self.folder("CLAUDE_CONFIG_DIR", self.home / ".claude")

    @property
    def claude_managed_folder(self) -> Path:
        if self.platform == "win32":
            return self.folder("PROGRAMFILES", Path("C:/Program Files")) / "ClaudeCode"
        return self.system / (
            "Library/Application Support/ClaudeCode" if self.platform == "darwin" else "etc/claude-code"
        )

    @property
    def gemini_folder(self) -> Path:
        return self.folder("GEMINI_CLI_HOME", self.home) / ".gemini"

    @property
    def copilot_file(self) -> Path:
        """VS Code reads this file of Copilot's beside its own."""
        return self.folder("COPILOT_HOME", self.home / ".copilot") / "mcp-config.json"


def servers_key(client: str) -> str:
    return SERVERS_KEY.get(client, "mcpServers")


def user_files(client: str, machine: Machine) -> list[Path]:
    """The files that may hold a client's servers for all projects: one for each edition or editor profile."""
    home = machine.home
    if client == "claude-desktop":
        name = "Claude/claude_desktop_config.json"
        # A Microsoft Store install reads its own copy, and ignores the usual one.
        packages = machine.folder("LOCALAPPDATA", home / "AppData/Local") / "Packages"
        packaged = sorted(packages.glob(f"Claude_*/LocalCache/Roaming/{name}")) if machine.platform == "win32" else []
        return packaged or [machine.applications / name]
    if client == "vscode":
        users = [machine.applications / edition / "User" for edition in ("Code", "Code - Insiders", "VSCodium")]
        own = [path for user in users for path in (user / "mcp.json", *sorted(user.glob("profiles/*/mcp.json")))]
        return [*own, machine.copilot_file]
    return {
        "claude-code": [machine.folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"],
        "cursor": [home / ".cursor/mcp.json"],
        "windsurf": [machine.dot_config / "devin/mcp_config.json", home / ".codeium/windsurf/mcp_config.json"],
        "codex": [machine.folder("CODEX_HOME", home / ".codex") / "config.toml"],
        "gemini": [machine.gemini_folder / "settings.json"],
        "zed": [machine.dot_config / ("Zed" if machine.platform == "win32" else "zed") / "settings.json"],
    }[client]
