"""Client files as people and their editors save them."""

import codecs
import json
from dataclasses import dataclass

from hypothesis import strategies as st

from mcpproxy.clients.locations import servers_key
from mcpproxy.clients.scopes import CLIENTS
from tests.support.person import TOKEN

ENCODINGS = [
    ("utf-8", b""),
    ("utf-8", codecs.BOM_UTF8),
    ("utf-16-le", codecs.BOM_UTF16_LE),
    ("utf-16-be", codecs.BOM_UTF16_BE),
]
names = st.sampled_from(["a", "b.c", "my app/é", "x_y", "日本", 'q"z', "mcpServers", "}"])
words = st.sampled_from(["", "-y", "http://x//y", "/* no */", "C:\\Zoë Doe\\a", '",}', "# no", "[t]", "a\nb", "😀"])
gaps = st.sampled_from(["", " ", "\n", "\n\t", "\n\n    ", ' // a, } "note\n', '/* {\n"b": 1, */', "\n  // c\n  "])
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)


def jsonc_text(draw, value):
    """`value` with comments, odd spacing and trailing commas anywhere."""
    if isinstance(value, dict):
        parts = [f"{jsonc_text(draw, k)}{draw(gaps)}:{draw(gaps)}{jsonc_text(draw, v)}" for k, v in value.items()]
    elif isinstance(value, list):
        parts = [jsonc_text(draw, item) for item in value]
    else:
        return json.dumps(value, ensure_ascii=draw(st.booleans()))
    inside = ",".join(draw(gaps) + part + draw(gaps) for part in parts) + ("," if parts and draw(st.booleans()) else "")
    return ("{%s}" if isinstance(value, dict) else "[%s]") % (inside + draw(gaps))


def toml_value(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml_value(k)} = {toml_value(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list):
        return "[ # items ]\n" + "".join(f"  {toml_value(item)},\n" for item in value) + "]"
    return json.dumps(value, ensure_ascii=False)


def toml_text(draw, key, tables):
    """The tables under `key`, some with headers and some inline, between other things."""
    inline = [name for name in tables if draw(st.booleans())]
    text = f"[{key}]\n" * bool(inline) + "".join(f"{toml_value(n)} = {toml_value(tables[n])}\n" for n in inline)
    late = ""
    for number, name in enumerate(name for name in tables if name not in inline):
        other = f"[other{number}]\ntext = '''\n[{key}.a]\n'''\n"
        text += draw(st.sampled_from(["", "\n", "\n# about [it]\n", other])) + f"[{key} . {toml_value(name)}] # h\n"
        for setting, value in tables[name].items():
            if isinstance(value, dict) and draw(st.booleans()):
                late += f"[{key}.{toml_value(name)}.{setting}]\n" + "".join(
                    f"{k} = {toml_value(v)}\n" for k, v in value.items()
                )
            else:
                text += f"{setting} = {toml_value(value)}\n"
    return text + late


@dataclass
class ClientFile:
    client: str
    bytes: bytes
    movable: list
    fixed: list
    head: bytes
    tail: bytes


@st.composite
def client_files(draw):
    """The movable servers are disabled, so that no process has to start."""
    client = draw(st.sampled_from(list(CLIENTS)))
    chosen = draw(st.lists(names, min_size=1, max_size=4, unique=True))
    movable = [name for name in chosen if name == chosen[0] or draw(st.booleans())]
    servers = {name: {"settings": {"a": "b"}} for name in draw(st.permutations(chosen))}
    for name in movable:
        env = draw(st.sampled_from([{"A": "b"}, {"TOKEN": TOKEN}, {"PASSWORD": f'{TOKEN}"\\/é'}]))
        servers[name] = {"command": "x", "args": draw(st.lists(words, max_size=2)), "env": env, "enabled": False}
    if client == "codex":
        head, tail = '# mine\nmodel = "é"\n', "[last]\nk = 1"
        text = head + toml_text(draw, "mcp_servers", servers) + tail + draw(st.sampled_from(["", "\n"]))
    else:
        head = f'// mine\n{{"first": {jsonc_text(draw, draw(json_values))}, "{servers_key(client)}": '
        tail = f', "last": {jsonc_text(draw, draw(json_values))}}}{draw(gaps)}'
        text = head + jsonc_text(draw, servers) + tail
    (encoding, bom), newline = draw(st.sampled_from(ENCODINGS)), draw(st.sampled_from(["\n", "\r\n"]))
    text, head, tail = (part.replace("\n", newline).encode(encoding) for part in (text, head, tail))
    return ClientFile(client, bom + text, movable, [n for n in chosen if n not in movable], bom + head, tail)
