"""What the pages look like. No page has a script or loads anything, and every text is escaped."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

LOOK = Path(__file__).with_name("look.css").read_text(encoding="utf-8")
LOGO = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32" aria-hidden="true">'
    '<rect width="32" height="32" rx="8" fill="#4150d8"/>'
    '<path d="M7 16h18M12 16c6 0 4-7 10-7h3M12 16c6 0 4 7 10 7h3" fill="none" stroke="#fff" stroke-width="2.4" '
    'stroke-linecap="round"/></svg>'
)
_STYLE_HASH = base64.b64encode(hashlib.sha256(LOOK.encode()).digest()).decode()
CONTENT_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)


def notice(title: str, text: str) -> str:
    return page(title, f"<p>{escape(text)}</p>")


def secret_form(app: str, names: Sequence[str], problem: str = "") -> str:
    fields = "".join(
        f'<label>{escape(name)}<input name="{escape(name)}" type="password" '
        f'autocomplete="off" required{" autofocus" * (number == 0)}></label>'
        for number, name in enumerate(names)
    )
    alert = f'<p role="alert" class="problem">{escape(problem)}</p>' if problem else ""
    return page(
        f"{app} needs {'a secret' if len(names) == 1 else f'{len(names)} secrets'}",
        f"""<p>What you type goes straight into this computer's keyring. It is not sent to the assistant.</p>{alert}
<form method="post">{fields}<div class="buttons"><button class="main">Save to keyring</button></div></form>
<small>This link works once. For a value of several lines, run
<code>mcpproxy secret set NAME &lt; FILE</code> instead.</small>""",
    )


def facts(shown: Mapping[str, str]) -> str:
    return "<dl>" + "".join(f"<dt>{escape(key)}</dt><dd>{escape(text)}</dd>" for key, text in shown.items()) + "</dl>"


def page(title: str, body: str) -> str:
    """A whole page. `body` is HTML, in which the caller has escaped every text."""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)} - mcpproxy</title><style>{LOOK}</style></head>
<body class="single"><header class="brand">{LOGO}mcpproxy</header>
<main><h1>{escape(title)}</h1>{body}</main></body></html>"""
