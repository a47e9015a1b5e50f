"""Starting a program on Windows without cmd.exe's surprises: its search of the current folder, and its quoting."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from mcpproxy.core.errors import AppUnavailable

# What CreateProcess can start. Beside `npx.cmd` there is also an `npx`, which is a shell script.
BATCH_ENDINGS = (".cmd", ".bat")
ENDINGS = (".exe", ".com", *BATCH_ENDINGS)
# Holds a batch file's command line, since cmd.exe expands a variable once and leaves any % in its value alone.
LINE_VARIABLE = "MCPPROXY_COMMAND_LINE"
MAX_LINE_CHARACTERS = 8000
# With this set, cmd.exe does not look in the current folder, where a project could keep a `node.cmd` of its own.
_PATH_ONLY = {"NODEFAULTCURRENTDIRECTORYINEXEPATH": "1"}
_WRAPPED = re.compile(r'(?:/[\w:]+ +)*?/[ck] +"?(?:call +)?([\w.-]+)(?:[ "]|\Z)', re.IGNORECASE)
# An operator, a variable, an escape or a quote, which the config's author may have meant for cmd.exe.
_FOR_THE_SHELL = re.compile(r'^\d?[&|<>]|[%^"]')


def spellings(command: str) -> list[str]:
    """The file names that a command can mean, in the order in which one folder is searched."""
    return [command] if command.lower().endswith(ENDINGS) else [command + ending for ending in ENDINGS]


def wrapped_command(argv: Sequence[str]) -> str | None:
    """The `npx` of `cmd /c npx …` or `cmd /d /s /c "npx …"`, which many configs for Windows have."""
    found = PureWindowsPath(argv[0]).stem.lower() == "cmd" and _WRAPPED.match(" ".join(argv[1:]))
    return found[1] if found else None


def needs_no_shell(argv: Sequence[str], name: str, found: str) -> bool:
    """Whether `cmd /c NAME …` does no more than start the batch file `found`, which can then be started directly."""
    plain = [word.lower() for word in argv[1:3]] == ["/c", name.lower()]
    return plain and found.lower().endswith(BATCH_ENDINGS) and not any(map(_FOR_THE_SHELL.search, argv[3:]))


def from_path_only(env: Mapping[str, str]) -> dict[str, str]:
    return {**_PATH_ONLY, **env}


def command_for(program: str, args: Sequence[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """What to start so that `program` gets exactly `args`. The names in `env` are in upper case."""
    if not program.lower().endswith(BATCH_ENDINGS):
        return [program, *args], dict(env)
    line = " ".join([f'"{program}"', *map(_quoted, args)])
    if re.search("[\r\n]", line) or len(line) > MAX_LINE_CHARACTERS:
        raise AppUnavailable(
            f"{PureWindowsPath(program).name} runs through cmd.exe, which takes no line break and at most "
            f"{MAX_LINE_CHARACTERS:,} characters. Pass that value in env, or name the program that it starts."
        )
    shell = str(Path(env.get("SYSTEMROOT", "C:\\Windows"), "System32", "cmd.exe"))
    # A batch file often changes to its own folder and names a program there, which must still be found.
    path = os.pathsep.join(dict.fromkeys([*env["PATH"].split(os.pathsep), str(Path(program).parent)]))
    given = {**from_path_only(env), "PATH": path, LINE_VARIABLE: line}
    return [shell, "/d", "/v:off", "/c", f"%{LINE_VARIABLE}%"], given


def _quoted(argument: str) -> str:
    """Between quotes cmd.exe acts on nothing. A doubled quote keeps it there, and the program reads it as one."""
    if re.fullmatch(r"[\w@./:\\+-]+", argument, re.ASCII):
        return argument
    # The program takes backslashes before a quote in pairs.
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", argument) + '"'
