"""Which rule decides a tool, across a server's, the gateway's and a line of profiles' lists."""

import pytest

from mcpproxy.core.errors import ConfigError
from mcpproxy.core.types import Tool
from mcpproxy.policy.rules import Rules, Verdict, unmatched_rules
from mcpproxy.stores.config.model import Config, GatewayConfig, ProfileConfig, ServerConfig
from tests.support.helpers import tool

READ, WRITE = Tool("a", tool("read", readOnlyHint=True)), Tool("a", {"name": "write"})
OTHER = Tool("b", {"name": "write"})


def frozen(table):
    return {key: tuple(value) if isinstance(value, list) else value for key, value in (table or {}).items()}


def config(server=None, gateway=None, **profiles):
    servers = {"a": ServerConfig("a", **frozen(server)), "b": ServerConfig("b"), "c": ServerConfig("c")}
    tables = {name: ProfileConfig(name, **frozen(table)) for name, table in profiles.items()}
    return Config(GatewayConfig(**frozen(gateway)), servers, tables)


def states(rules, *tools):
    return [rules.decide(each).state for each in tools]


def test_without_a_list_nothing_asks_and_with_one_everything_outside_it_does():
    assert Rules(config()).decide(WRITE) == Verdict("allowed")
    rules = Rules(config({"auto_approve": ["@reads"]}))
    assert rules.decide(READ) == Verdict("allowed", "app", "a", "auto_approve", "@reads")
    assert rules.decide(WRITE) == Verdict("ask", "app", "a", "auto_approve")
    assert states(rules, OTHER) == ["allowed"]
    assert states(Rules(config({"auto_approve": []})), READ) == ["ask"]


@pytest.mark.parametrize("scope", ["app", "gateway", "profile"])
def test_a_tool_must_pass_every_list_and_confirm_beats_them_all(scope):
    def decided(**strict):
        tables = {name: {"auto_approve": ["*"]} for name in ("app", "gateway", "profile")}
        tables[scope] |= strict
        verdict = Rules(config(tables["app"], tables["gateway"], p=tables["profile"]), "p").decide(WRITE)
        assert verdict.scope == scope and verdict.key in verdict.reason
        return verdict.state, verdict.key

    assert decided(auto_approve=["@reads"]) == ("ask", "auto_approve")
    assert decided(confirm=["*write"]) == ("ask", "confirm")
    assert decided(deny=["@writes"], confirm=["*"]) == ("off", "deny")


def test_a_tool_that_says_nothing_is_a_write_and_unmarked():
    harmless = Tool("a", tool("add", destructiveHint=False))
    for mark, expected in {"@writes": [0, 1, 1], "@reads": [1, 0, 0], "@unmarked": [0, 1, 0]}.items():
        assert list(map(Rules(config({"confirm": [mark]})).needs_approval, (READ, WRITE, harmless))) == expected


def test_a_child_adds_servers_and_approvals_and_keeps_its_parents_limits():
    parent = {"servers": ["a", "c"], "allow": ["a__*"], "auto_approve": ["a__read"], "confirm": ["b__x"]}
    child = {"extends": "top", "servers": ["b"], "without": ["c"], "auto_approve": ["b__*"]}
    rules = Rules(config(top={**parent, "deny": ["*__drop"]}, mid=child, low={"extends": "mid"}), "low")
    assert list(rules.servers) == ["a", "b"]
    assert states(rules, READ, WRITE, OTHER) == ["allowed", "ask", "allowed"]
    assert rules.decide(Tool("b", {"name": "drop"})) == Verdict("off", "profile", "top", "deny", "*__drop")
    assert rules.decide(Tool("b", {"name": "x"})) == Verdict("ask", "profile", "top", "confirm", "b__x")
    assert rules.decide(Tool("c", {"name": "x"})) == Verdict("off", "profile", "mid", "without")


def test_a_list_that_the_parent_lacks_stays_unrestricted():
    child = {"extends": "top", "servers": ["b"], "auto_approve": ["b__*"]}
    rules = Rules(config(top={"recommendation": False, "expose": ["a__read"]}, low=child), "low")
    assert list(rules.servers) == ["a", "b", "c"] and states(rules, WRITE) == ["allowed"]
    assert not rules.recommendation and rules.exposes(READ) and not rules.exposes(WRITE)


@pytest.mark.parametrize(("parent", "cause"), [("p", "p -> p"), ("q", "p -> q -> p"), ("gone", "no profile")])
def test_a_circle_or_a_missing_parent_is_refused(parent, cause):
    with pytest.raises(ConfigError, match=cause):
        Rules(config(p={"extends": parent}, q={"extends": "p"}), "p")


def test_a_tools_own_marks_beat_every_list():
    rules = Rules(config({"auto_approve": ["*"]}))
    asking = Tool("a", {"name": "pay", "_meta": {"anthropic/requiresUserInteraction": True}})
    app_only = Tool("a", {"name": "poll", "_meta": {"ui": {"visibility": ["app"]}}})
    assert rules.decide(asking, "allow") == Verdict("ask", "tool", key="mark")
    assert not rules.allows(app_only) and rules.allows(app_only, for_view=True)
    assert not Rules(config({"deny": ["poll"]})).allows(app_only, for_view=True)


def test_the_clients_stance_stands_for_the_profiles_list_alone():
    rules = Rules(config({"auto_approve": ["read"]}, p={"auto_approve": []}, open={}), "p")
    by_stance = [rules.decide(READ, stance).state for stance in ("deny", "ask", "allow", "unlisted")]
    assert by_stance == ["off", "ask", "allowed", "ask"]
    assert rules.decide(WRITE, "allow").state == "ask"
    assert Rules(config()).decide(READ, "unlisted").state == "ask"
    assert Rules(config(p={"auto_approve": ["@reads"]}), "p").decide(READ, "unlisted").state == "allowed"


def test_a_pattern_that_matches_nothing_is_reported_in_every_list():
    broken = config({"auto_approve": ["red", "@reads"], "deny": ["prompt:x"]}, {"expose": ["b__*"]})
    assert unmatched_rules(broken, {"a": [READ]}) == [
        "servers.a.auto_approve has 'red', which matches no tool.",
        "gateway.expose has 'b__*', which matches no tool.",
    ]
