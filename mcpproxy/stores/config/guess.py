"""Telling which values written in a server's settings are secrets, from their names and their shapes."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote, unquote_plus

from mcpproxy.stores.config.model import ServerConfig

_SECRET_WORD = re.compile(
    r".*(token|secret|password|passwd|passphrase|apikey|accesskey|privatekey|secretkey)"
    r"|key|pass|pat|auth|authorization|bearer|cookies?|credentials?|creds|dsn|jwt|sig|signature|webhook"
)
# A name that ends in one of these is about a secret, and does not hold one.
_ABOUT_WORD = re.compile(
    r"file|path|dir|folder|url|uri|endpoint|host|port|id|name|user|username|email|type|mode|method|provider|scopes?"
    r"|header|limit|ttl|timeout|enabled|required|sock|region|domain|env|var|prefix|format|algorithm"
)
_HARMLESS_WORD = re.compile(r"public|project|sort|cache|partition|primary|no|max")
_ISSUED = re.compile(
    r"(gh[pousr]_|github_pat_|glpat-|[sr]k[-_]|xox[a-z]-|xapp-|AKIA|ASIA|AIza|ya29\.|hf_|npm_|pypi-|ntn_|secret_"
    r"|lin_api_|tvly-|sbp_|figd_|sntry[su]_|eyJ)(?=.*[A-Z\d])[\w.=-]{12,}"
)
_REFERENCE = re.compile(r"(?<!\$)\$\{[^{}]*\}")
_PATH = re.compile(r"(~|\.{0,2})[/\\]|[A-Za-z]:[/\\]")
_URL = re.compile(r"[A-Za-z][\w+.:-]{0,40}://(?:(?P<user>[^/?#\s]*)@)?[^/?#\s]*(?P<path>[^?#\s]*)(?P<query>[?#]\S*)?")
_SCHEME = re.compile(r"(?:bearer|basic|token) +(\S+)", re.IGNORECASE)
_PAIR = re.compile(r"([\w.-]+)(?:=|:(?!//) *)(.+)", re.DOTALL)
_EMBEDDED = re.compile(r"(?:^|[;\s])(?:password|pwd|accountkey|sharedaccesskey)=([^;\s]+)", re.IGNORECASE)
# Logins that are no valid URL: a password with a raw /, ? or #, and the form of Go's database drivers.
_LOOSE_LOGIN = re.compile(r"[\w+]+://[\w.-]*:(?!\d+[/?#])([^@\s]*[/?#][^@\s]*)@\S+|[\w.-]+:(\S+)@(?:tcp|unix)\(.+")
_SEVERAL = re.compile(r"(api|access|auth|client|secret)(keys|tokens|secrets)$")
_SETTING = re.compile(r"""(?<![\w.-])([\w.-]+) *(?:=|: ) *(?:"([^"\n]+)"|'([^'\n]+)'|([^\r\n;&,]+))""")
_MAX_ENCLOSURES = 5
_SWITCH = re.compile(r"true|false|yes|no|on|off|none|null|auto|oauth2?|basic|bearer|token|\d{1,3}", re.IGNORECASE)


def looks_secret(key: str, value: str) -> bool:
    """Whether `value`, set under the variable, flag or header `key`, is or holds a secret in clear."""
    if _REFERENCE.search(value):
        return any(_ISSUED.fullmatch(word) for word in _REFERENCE.sub(" ", value).split())
    return any(_secret_parts(key, value))


def literals(server: ServerConfig) -> Iterator[tuple[str, str]]:
    """The names and values in a server's settings to keep out of errors. In doubt, a long opaque value is one."""
    named = [*server.env.items(), *server.headers.items()]
    for key, value in [*named, *_argument_pairs(server.args), ("url", server.url or "")]:
        yield from _secret_parts(key, value)
    for key, value in [*named, *_query(server.url or "")]:
        if re.fullmatch(r"[\w.+=-]{12,}", value) and not _is_about(key):
            yield key, value
    if server.oauth.client_secret:
        yield "client_secret", server.oauth.client_secret


def enclosed(value: str) -> set[str]:
    """The secrets inside a longer value: a URL's password, and the secret fields of JSON, a list or a settings file.

    Each is searched in turn, as is what base64 hides, since one often holds another.
    """
    found: set[str] = set()
    fields = [("", value)]
    for _ in range(_MAX_ENCLOSURES):
        found.update(part for key, text in fields for _, part in _secret_parts(key, text))
        fields = [field for key, text in fields for field in _fields(key, text.strip())]
    return found


def _fields(key: str, text: str) -> Iterator[tuple[str, str]]:
    """The named values one level inside a text."""
    with suppress(ValueError, RecursionError):
        if text.startswith(("{", "[", '"')):
            yield from _json_fields(key, json.loads(text, strict=False))
            return
    with suppress(ValueError):
        decoded = base64.b64decode(text.removeprefix("Basic "), validate=True).decode()
        if "".join(decoded.split()).isprintable():
            login = re.fullmatch(r"[\w.@+-]*:(\S+)", decoded)
            yield ("password", login[1]) if login else (key, decoded)
            return
    if "-----BEGIN" in text:
        return
    yield from ((name, "".join(values)) for name, *values in _SETTING.findall(text))
    if len(words := re.split(r"[\s,;|]+|:(?!//)", text)) > 1:
        yield from (("", word) for word in words if _is_issued(word) or _is_random(word))


def _json_fields(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _json_fields(key if name == "value" else name, item)
    elif isinstance(value, list):
        for item in value:
            yield from _json_fields(key, item)
    elif isinstance(value, str | int):
        yield key, str(value)


def inherited(environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The variables in the proxy's own environment, which every server gets, whose names say that they are secret."""
    for key, value in environ.items():
        if _names_secret(key):
            yield from _secret_parts(key, value)


def _secret_parts(key: str, value: str) -> Iterator[tuple[str, str]]:
    value = value.strip()
    if not value or _SWITCH.fullmatch(value) or _REFERENCE.fullmatch(value):
        return
    if login := _LOOSE_LOGIN.fullmatch(value):
        yield key, login[1] or login[2]
    elif url := _URL.fullmatch(value):
        yield from _url_parts(key, url)
    elif scheme := _SCHEME.fullmatch(value):
        if not _REFERENCE.fullmatch(scheme[1]):
            yield key, scheme[1]
    elif _is_path(value):
        return
    elif _names_secret(key) or _is_issued(value) or (_is_random(value) and not _is_about(key)):
        yield key, value
    else:
        yield from ((key, found) for found in _EMBEDDED.findall(value))
        for name, inner in re.findall(r'"([\w-]+)"\s*:\s*"([^"]+)"', value):
            yield from _secret_parts(name, inner)


def _url_parts(key: str, url: re.Match[str]) -> Iterator[tuple[str, str]]:
    user, colon, password = (url["user"] or "").partition(":")
    if password or (not colon and len(user) >= 16):
        yield from ((key, form) for form in {password or user, unquote(password or user)})
    for segment in url["path"].split("/"):
        if _ISSUED.fullmatch(segment) or (_is_random(segment) and not re.search(r"@|\.\w{2,4}$", segment)):
            yield key, segment
    for name, value in _query(url[0]):
        if not _URL.match(value):
            yield from _secret_parts(name, value)


def _query(url: str) -> Iterator[tuple[str, str]]:
    for name, value in re.findall(r"[?&]([^=&#?]+)=([^&#]+)", url):
        yield from ((name, form) for form in {value, unquote_plus(value)})


def _argument_pairs(args: Sequence[str]) -> Iterator[tuple[str, str]]:
    flag = ""
    for arg in args:
        if not arg.startswith("-"):
            yield flag or "argument", arg
        rest = arg
        # Twice, for `--header=Authorization: Bearer …` and `--env=KEY=value`.
        for _ in range(2):
            if pair := _PAIR.fullmatch(rest):
                rest = pair[2]
                yield pair[1].lstrip("-"), rest
        flag = arg.lstrip("-") if arg.startswith("-") and "=" not in arg else ""


def _words(key: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", key)] or [""]


def _is_about(key: str) -> bool:
    return _ABOUT_WORD.fullmatch(_words(key)[-1]) is not None


def _names_secret(key: str) -> bool:
    words = _words(key)
    if _is_about(key):
        return False
    if (len(words) > 1 and words[-1] == "pwd") or _SEVERAL.search("".join(words)):
        return True
    before = ["", *words]
    return any(_SECRET_WORD.fullmatch(w) and not _HARMLESS_WORD.fullmatch(before[i]) for i, w in enumerate(words))


def _is_issued(value: str) -> bool:
    return _ISSUED.fullmatch(value) is not None or "PRIVATE KEY-----" in value


def _is_path(value: str) -> bool:
    # A base64 key may start with a slash.
    return _PATH.match(value) is not None and not (re.fullmatch(r"[A-Za-z\d+/]{32,}=*", value) and _is_random(value))


def _is_random(value: str) -> bool:
    """Whether a run of letters and digits switches between the two too often to be words and a version."""
    if not re.fullmatch(r"[\w+/=.~-]{16,}", value):
        return False
    return any(len(re.findall(r"\d+", run)) >= 3 and not run.isdigit() for run in re.findall(r"[A-Za-z\d]{16,}", value))
