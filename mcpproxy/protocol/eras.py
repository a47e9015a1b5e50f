"""The two eras of MCP. A legacy connection begins with `initialize`; a modern one wraps each request in an envelope."""

from __future__ import annotations

from dataclasses import dataclass

from mcp.shared import inbound
from mcp_types import version

from mcpproxy import __version__
from mcpproxy.core.names import OWN_NAME
from mcpproxy.core.types import Json
from mcpproxy.protocol.rpc import RpcError

LEGACY_VERSIONS = tuple(version.HANDSHAKE_PROTOCOL_VERSIONS)
MODERN_VERSIONS = tuple(version.MODERN_PROTOCOL_VERSIONS)
LATEST_LEGACY: str = version.LATEST_HANDSHAKE_VERSION
LATEST_MODERN: str = version.LATEST_MODERN_VERSION
OWN_INFO = {"name": OWN_NAME, "version": __version__}


@dataclass(frozen=True)
class Envelope:
    """What a modern request says about its sender."""

    version: str
    client_info: object
    capabilities: object


def read_envelope(method: str, params: Json) -> Envelope:
    """Raises the RpcError that the specification gives for a missing or unsupported envelope."""
    route = inbound.classify_inbound_request({"method": method, "params": params})
    if isinstance(route, inbound.InboundLadderRejection):
        raise RpcError(route.code, route.message, route.data)
    return Envelope(route.protocol_version, route.client_info, route.client_capabilities)


def legacy_headers(agreed_version: str) -> dict[str, str]:
    return {inbound.MCP_PROTOCOL_VERSION_HEADER: agreed_version}


def modern_headers(method: str, params: Json, input_schema: Json | None = None) -> dict[str, str]:
    """The HTTP headers that repeat a request's method, its subject and the inputs that the tool's schema names."""
    headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: LATEST_MODERN, inbound.MCP_METHOD_HEADER: method}
    if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method, "")), str):
        headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
    if input_schema and not inbound.find_invalid_x_mcp_header(input_schema):
        headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(input_schema), params["arguments"])
    return headers
