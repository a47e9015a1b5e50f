import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcpproxy.core.errors import ConfigError
from mcpproxy.stores.config.edit import edit_config
from mcpproxy.stores.config.load import load_config
from tests.support.strategies import ENCODINGS, words

SERVER_FORMS = [
    '# above {0}\n[servers.{0}]\ncommand = "x" # inside {0}\n',
    '# above {0}\n[servers.{0}]\ncommand = "x"\n# inside {0}\n[servers.{0}.env]\nA = "b"\n\n',
    '\n# above {0}\n  [servers."{0}"] # inside {0}\n  command = "x"\n  args = [\n  "[a]", # no\n  ]\n',
]
OTHERS = ['# hook\n[[hooks]]\nevent = "access"\ncommand = ["x"]\n', "", "# stray\n"]
PROFILE = '# profile\n[profiles.p]\nservers = [\n  "kept", # why\n  "a",\n]\n# end'


@st.composite
def configs(draw):
    parts = [draw(st.sampled_from(SERVER_FORMS)).format(name) + draw(st.sampled_from(OTHERS)) for name in "abc"]
    if draw(st.booleans()):
        parts = ["[servers]\n", *(f'# above {name}\n{name} = {{ command = "x" }} # inside {name}\n' for name in "abc")]
    else:
        parts.insert(draw(st.integers(0, 3)), "# gateway\n[gateway]\njoin_tools = true\n")
    return "# top é\nversion = 1\n" + "".join(parts) + PROFILE


@settings(suppress_health_check=list(HealthCheck))
@given(
    text=configs(),
    steps=st.lists(
        st.tuples(st.sampled_from(["add", "remove", "disable"]), st.sampled_from("abcd"), words), max_size=4
    ),
    encoding=st.sampled_from(ENCODINGS),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_edits_do_what_they_say_and_keep_comments_encoding_and_line_ends(tmp_path, text, steps, encoding, newline):
    path, (encoding, bom) = tmp_path / "config.toml", encoding
    path.write_bytes(bom + text.replace("\n", newline).encode(encoding))
    expected, removed = tomllib.loads(text), set()
    servers, members = expected["servers"], expected["profiles"]["p"]["servers"]
    with edit_config(path) as editor:
        for step, name, word in steps:
            if step == "add" and name not in servers:
                servers[name] = {"command": "y", "args": [word], "env": {"K.x": word}}
                members.append(name)
                editor.add("servers", name, servers[name])
                editor.set("profiles", "p", "servers", members)
            elif step == "remove" and name in servers and name in editor.config.servers:
                del servers[name]
                members[:] = [other for other in members if other != name]
                removed.add(name)
                editor.remove_server(name)
            elif step == "disable" and name in servers:
                servers[name]["enabled"] = False
                editor.set("servers", name, "enabled", False)
    assert path.read_bytes().startswith(bom)
    after = path.read_bytes()[len(bom) :].decode(encoding)
    assert {"servers": {}, **tomllib.loads(after)} == expected
    assert after.count(newline) == after.count("\n")
    comments = [line[line.index("#") :] for line in text.splitlines() if "#" in line]
    gone = {"# no", *(f"# inside {name}" for name in removed)} if removed else set()
    assert [comment for comment in comments if comment not in gone and after.count(comment) < text.count(comment)] == []


def test_an_edit_that_would_break_the_config_is_not_saved(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text("version = 1\n")
    with pytest.raises(ConfigError, match="was not changed"), edit_config(path) as editor:
        editor.add("servers", "a", {"comand": "x"})
    assert path.read_text() == "version = 1\n"


def test_edits_at_the_same_time_all_arrive(tmp_path):
    def add(number):
        with edit_config(tmp_path / "config.toml") as editor:
            editor.add("servers", f"s{number}", {"command": "x"})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(12)))
    assert len(load_config(tmp_path / "config.toml").servers) == 12


@pytest.mark.parametrize(
    "text",
    [
        'servers = { a = { command = "x" }, b = { command = "x" } }\n',
        'servers.a.command = "x"\nservers.b.command = "x"\n',
        '[servers]\na.command = "x"\nb.command = "x"\n',
        '[servers.a]\ncommand = "x"\nenv = {\n  A = "b",\n}\n[servers.b]\ncommand = "x"',
    ],
)
def test_other_layouts_can_be_edited(tmp_path, text):
    path = tmp_path / "config.toml"
    path.write_text(text)
    with edit_config(path) as editor:
        editor.add("servers", "c", {"command": "y", "env": {"A": "b"}})
        editor.set("servers", "b", "enabled", False)
        editor.remove_server("a")
    assert {name: server.enabled for name, server in load_config(path).servers.items()} == {"b": False, "c": True}
