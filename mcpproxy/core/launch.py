"""Finding a program when a desktop client has passed on a bare PATH."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from mcpproxy.core.errors import AppUnavailable

_HOME_FOLDERS = (
    ".local/bin",
    ".cargo/bin",
    ".volta/bin",
    ".bun/bin",
    ".deno/bin",
    ".npm-global/bin",
    ".asdf/shims",
    ".local/share/mise/shims",
    ".local/share/fnm/aliases/default/bin",
    "Library/Application Support/fnm/aliases/default/bin",
    ".local/share/pnpm",
    "Library/pnpm",
    ".pyenv/shims",
    ".nix-profile/bin",
    ".docker/bin",
    "scoop/shims",
    "go/bin",
    "bin",
)
_SYSTEM_FOLDERS = ("/opt/homebrew/bin", "/usr/local/bin", "/opt/local/bin", "/snap/bin", "/usr/bin", "/bin")
_WINDOWS_FOLDERS = (("APPDATA", "npm"), ("PROGRAMFILES", "nodejs"), ("LOCALAPPDATA", "Microsoft/WinGet/Links"))
_PROVIDERS = {"npx": "Node.js", "node": "Node.js", "npm": "Node.js", "uvx": "uv", "uv": "uv", "docker": "Docker"}


def usual_folders(env: Mapping[str, str]) -> list[Path]:
    """The existing folders where installers put launchers, which a login shell would add to PATH."""
    home = Path(env.get("HOME") or env.get("USERPROFILE") or Path.home())
    nvm = Path(env.get("NVM_DIR") or home / ".nvm").glob("versions/node/*/bin")
    folders = [home / name for name in _HOME_FOLDERS]
    folders += sorted(nvm, key=lambda path: [int(n) for n in re.findall(r"\d+", path.parent.name)], reverse=True)
    folders += [Path(env[variable], name) for variable, name in _WINDOWS_FOLDERS if variable in env]
    folders += map(Path, _SYSTEM_FOLDERS)
    return [folder for folder in folders if os.path.isdir(folder)]  # noqa: PTH112 - no error for a forbidden folder


def prepare(argv: Sequence[str], env: Mapping[str, str], cwd: str | None = None) -> tuple[list[str], dict[str, str]]:
    """The argument list with its program found, and the environment in which to run it.

    The usual folders go after PATH, for the child too, because a launcher such as npx looks for `node` there.
    """
    if sys.platform == "win32":
        # Names ignore case there, so a server's `Path` must replace the inherited `PATH`.
        env = {name.upper(): value for name, value in env.items()}
    given = [folder for folder in env.get("PATH", "").split(os.pathsep) if folder]
    path = os.pathsep.join(dict.fromkeys([*given, *map(str, usual_folders(env))]))
    command = os.path.expanduser(argv[0])  # noqa: PTH111 - Path would drop a leading "./"
    if "/" in command or os.sep in command:
        command = str(Path(cwd or "", command).absolute())
    program = _which(command, path)
    if program is None:
        raise AppUnavailable(_not_found(command))
    if is_batch_file(program) and any(re.search(r'["\r\n]|^[^\s]*[&|<>^][^\s]*$', arg) for arg in argv[1:]):
        raise AppUnavailable(
            f"{Path(program).name} runs through cmd.exe, which would act on the quote, &, |, <, > or ^ in an argument. "
            "Pass that value in env instead, or name the program that the launcher starts."
        )
    return [program, *argv[1:]], {**env, "PATH": path}


def is_batch_file(program: str) -> bool:
    return program.lower().endswith((".cmd", ".bat"))


def _which(command: str, path: str) -> str | None:
    # On Windows `npx` is a shell script beside the `npx.cmd` that can be run.
    endings = (".exe", ".cmd", ".bat", "") if sys.platform == "win32" else ("",)
    return next((found for ending in endings if (found := shutil.which(command + ending, path=path))), None)


def _not_found(command: str) -> str:
    if os.path.isfile(command):  # noqa: PTH113
        return f"The command {command} is not executable. Run chmod +x on it, or name its interpreter as the command."
    if " " in command:
        return f"The command '{command}' was not found. Put only the program in `command`, and the rest in `args`."
    install = f"Install {_PROVIDERS.get(command, 'it')}"
    return f"The command '{command}' was not found. {install}, or give its absolute path as `command` in the config."
