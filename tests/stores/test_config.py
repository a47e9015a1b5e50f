import codecs
import traceback
from typing import get_args, get_type_hints

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from mcpproxy.core.errors import AppUnavailable, ConfigError
from mcpproxy.core.names import is_server_name, listed_name, server_name_from
from mcpproxy.stores.config.expand import escape, expand, secret_names
from mcpproxy.stores.config.load import MAX_CONFIG_BYTES, load_config, parse_config
from mcpproxy.stores.config.model import GatewayConfig, ProfileConfig, ServerConfig

CLEAN = """version = 1
[gateway]
call_timeout_seconds = 7
[servers.notes]
command = "/opt/Mes Données/notes"
args = ["a", "b"]
env = { A = "1", B = "é" }
deny = ["delete_*"]
"""
SAVED_AS = {
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "comments": CLEAN.replace("\n", " # note\n").encode(),
    "trailing commas": CLEAN.replace('"b"]', '"b",]').replace('"é" }', '"é", }').encode(),
    "inline table over lines": CLEAN.replace("{ ", "{\n ").replace(" }", ",\n}").encode(),
    "bare number": CLEAN.replace('"1"', "1").encode(),
}
SERVER = '[servers.a]\ncommand = "x"\n'


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, form):
    (tmp_path / "c").write_bytes(SAVED_AS[form])
    config = load_config(tmp_path / "c")
    assert config == parse_config(CLEAN)
    assert config.servers["notes"].env == {"A": "1", "B": "é"}
    assert config.servers["notes"].call_timeout_seconds == 7


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SERVER + 'denny = ["x"]', "unknown key 'denny' in servers.a. Did you mean 'deny'?"),
        (SERVER + 'Deny = ["x"]', "Did you mean 'deny'?"),
        (SERVER + "disabled = true", "Did you mean 'enabled'?"),
        ('[server.a]\ncommand = "x"', "Did you mean 'servers'?"),
        ('deny = ["x"]', "unknown key 'deny' in the top level"),
        (SERVER + 'deny = "x"', "servers.a.deny must be a list"),
        (SERVER + 'confirm = ["@write"]', "@reads, @unmarked and @writes"),
        (SERVER + 'enabled = "false"', "true or false"),
        (SERVER + "enabled = 0", "true or false"),
        (SERVER + 'name = "b"', "unknown key 'name'"),
        (SERVER + "args = [1.5]", "each item of servers.a.args must be text"),
        (SERVER + 'args = { a = "b" }', "servers.a.args must be a list"),
        (SERVER + "env = { A = [] }", "servers.a.env.A must be text"),
        (SERVER + 'oauth = "x"', "such as [servers.a.oauth]"),
        (SERVER + "oauth = { scope = [] }", "unknown key 'scope' in servers.a.oauth. Did you mean 'scopes'?"),
        (SERVER + 'oauth = { callback_port = "80" }', "a whole number"),
        (SERVER + 'call_timeout_seconds = "9"', "a number, without quotes"),
        (SERVER + "call_timeout_seconds = true", "a number, without quotes"),
        ('[[hooks]]\nevent = "access"\ncommand = []', "hooks[1].command must be a list"),
        ('[[hooks]]\nevent = "access"\ncomand = ["x"]', "Did you mean 'command'?"),
        (SERVER + "call_timeout_seconds = 0", "above 0"),
        (SERVER + "idle_stop_seconds = nan", "from 0 up"),
        (SERVER + 'url = "https://example.com"', "not both"),
        (SERVER + 'headers = { A = "b" }', "no effect"),
        (SERVER + SERVER, "line 3"),
        ('[servers.a]\nurl = "example.com"', "http://"),
        ('[servers.a__b]\ncommand = "x"', "such as 'a-b'"),
        ('[servers.mcpproxy]\ncommand = "x"', "cannot name a server"),
        ('[servers.a]\ncommand = "C:\\Users\\x"', "single quotes"),
        ("[servers.a]\ncommand = “x”", "curly quotes"),
        ('{"mcpServers": {}}', "looks like JSON"),
        ('[hooks]\nevent = "access"', "double brackets"),
        ('[[hooks]]\nevent = "before"\ncommand = ["x"]', '"before_call"'),
        ('[[hooks]]\nevent = "access"', "lacks the key 'command'"),
        ("[profiles.p]\nserver = []", "Did you mean 'servers'?"),
        ('[profiles.pa]\n[profiles.q]\nextends = "pab"', "no profile. Did you mean 'pa'?"),
        ('[profiles.p]\nextends = "q"\n[profiles.q]\nextends = "p"', "p -> q -> p"),
        (SERVER + "shared = true\n[gateway]\nhub = false", "hub = false"),
        ("version = 2", "Upgrade"),
        ('version = "1"', "without quotes"),
        ("version\u00a0= 1", "non-breaking"),
        ("version = 1\r[gateway]\r", "CR alone"),
        ("```toml\nversion = 1\n```", "Remove the ``` lines"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="nesting"),
    ],
)
def test_a_bad_config_names_the_file_the_place_and_the_fix(text, expected):
    with pytest.raises(ConfigError) as raised:
        parse_config(text, "my.toml")
    assert raised.value.message.startswith("my.toml: ")
    assert expected in raised.value.message


@pytest.mark.parametrize("key", ["args", "env", "oauth", "enabled", "transport", "deny", "idle_stop_seconds", "token"])
def test_a_refusal_never_repeats_the_value(key):
    with pytest.raises(ConfigError) as raised:
        parse_config(f'{SERVER}{key} = "' + "hunter" + '2"')
    assert key in raised.value.message
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("kind", "head"), [(GatewayConfig, "[gateway]\n"), (ServerConfig, SERVER), (ProfileConfig, "[profiles.p]\n")]
)
def test_no_flag_or_number_takes_text(kind, head):
    keys = [key for key, hint in get_type_hints(kind).items() if {hint, *get_args(hint)} & {bool, int, float}]
    assert keys
    for key in keys:
        with pytest.raises(ConfigError, match="without quotes"):
            parse_config(f'{head}{key} = "1"')


@pytest.mark.parametrize(
    ("data", "expected"), [(b"#\n# \xe9\n", "line 2"), (b"#" * (MAX_CONFIG_BYTES + 1), "limit")], ids=["latin", "huge"]
)
def test_an_unreadable_file_is_refused_with_the_cause(tmp_path, data, expected):
    (tmp_path / "c").write_bytes(data)
    with pytest.raises(ConfigError, match=expected):
        load_config(tmp_path / "c")


KEYS = st.sampled_from(["command", "url", "args", "env", "deny", "oauth", "enabled", "transport", "event", "a"])
VALUES = st.recursive(
    st.booleans() | st.integers(-1, 9) | st.sampled_from(["x", "@x", "", "access"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.sampled_from(["servers", "profiles", "hooks", "gateway"]), VALUES)
def test_any_toml_loads_or_gets_a_config_error(section, value):
    try:
        config = parse_config(tomlkit.dumps({section: value}), "f")
    except ConfigError as error:
        assert error.message.startswith("f: ")
    else:
        assert all(bool(server.command) != bool(server.url) for server in config.servers.values())


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${A}/${env:A}", "1/1"),
        ("${B:-x y}${EMPTY:-z}${A:-q}", "x yz1"),
        ("${EMPTY}", ""),
        ("$${A} $A $$", "${A} $A $$"),
        ("${LOOP}", "${A}"),
        ("Bearer ${keyring:app/KEY}", "Bearer <app/KEY>"),
    ],
)
def test_references_expand_once(text, value):
    assert expand(text, {"A": "1", "EMPTY": "", "LOOP": "${A}"}, "<{}>".format) == value


def test_an_unset_variable_is_named():
    with pytest.raises(AppUnavailable, match="variable REGION is not set"):
        expand("${REGION}", {}, str)


@given(st.text("${}A:-", max_size=12))
def test_escaped_text_expands_to_itself(text):
    assert expand(escape(text), {"A": "1"}, str) == text


def test_secret_names_come_from_every_field_but_not_from_escapes():
    text = SERVER + 'args = ["${keyring:a}", "$${keyring:no}"]\nenv = { K = "${keyring:b}" }'
    assert secret_names(parse_config(text).servers["a"]) == ["a", "b"]


@given(st.text(max_size=70))
def test_any_text_gives_a_valid_server_name(text):
    assert is_server_name(server_name_from(text))


@given(st.sets(st.text("ab.:é_", min_size=1, max_size=60), max_size=20))
def test_listed_names_are_valid_and_distinct(tools):
    listed = {listed_name(f"app__{tool}") for tool in tools}
    assert len(listed) == len(tools)
    assert all(
        name.isascii() and name.replace("_", "").replace("-", "").isalnum() and len(name) < 50 for name in listed
    )
