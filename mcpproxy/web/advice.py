"""Messages are shared with the terminal, and name commands. Where a screen does the same, this names the screen."""

from __future__ import annotations

import re

_SCREEN_FOR_COMMAND = {
    r"Run: mcpproxy login \S+": "Log in on the Now screen.",
    r"To try again, run: mcpproxy login \S+": "To try again, log in on the Now screen.",
    r"(Run|Store it with): mcpproxy secret set \S+": "Enter it under Secrets.",
    r"Later, run: mcpproxy secret delete (\S+)": r"Delete \1 under Secrets later.",
    r"or run: mcpproxy remove-server \S+": "or remove that one first.",
    r"or give its absolute path as `command` in the config": "or give its whole path",
    r"Its app is not in the profile \S+": r"\g<0> To add it, edit the server.",
    r"Turn it on with: mcpproxy enable \S+": "Enable it on the Now screen.",
    r"For one copy, run: mcpproxy share \S+": "For one copy, press Share.",
    r"then run: mcpproxy index": "then restart it.",
    r"To go back: mcpproxy setup --undo": "To go back, press Undo beside the client.",
    r"with: mcpproxy rules (deny|auto-approve)": "on the Tools screen.",
    r" See: mcpproxy (rules|changes)": "",
    r"Search for it with: mcpproxy find WORDS": "Search for it under Registry.",
    r"Add one: mcpproxy add-server NAME --from-json …": "Fill in the Name field.",
    r"To do so, add: --secret (\S+)": r"Give \1 as the name of a secret, with its value.",
}


def for_screens(message: str) -> str:
    for command, screen in _SCREEN_FOR_COMMAND.items():
        message = re.sub(command, screen, message)
    return message
