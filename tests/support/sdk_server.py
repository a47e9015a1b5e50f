"""One server built on the SDK: `sdk_server.py stdio`, or `sdk_server.py http`, which prints its loopback port.

Over HTTP it has Streamable HTTP in both eras at /mcp, and SSE at /sse.
"""

import json
import socket
import sys

import anyio
import mcp_types as types
import uvicorn
from mcp.server import NotificationOptions, Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.responses import Response
from starlette.routing import Mount, Route

FORM = {"type": "object", "properties": {"said": {"type": "string"}}}
SCHEMA = {"type": "object", "properties": {"key": {"type": "string", "x-mcp-header": "Key"}}}
names, waits, bus = ["echo", "ask", "wait", "grow"], {}, InMemorySubscriptionBus()


async def list_tools(context, params):
    return types.ListToolsResult(tools=[types.Tool(name=name, input_schema=SCHEMA) for name in names])


async def call_tool(context, params):
    modern, key = context.protocol_version in MODERN_PROTOCOL_VERSIONS, params.arguments["key"]
    facts = {"modern": modern, "wait": waits.get(key)}
    if params.name == "ask" and not modern:
        facts["said"] = (await context.session.elicit_form(key, FORM, context.request_id)).content["said"]
    elif params.name == "ask" and params.input_responses:
        facts["said"] = params.input_responses["q"].content["said"]
    elif params.name == "ask":
        question = types.ElicitRequest(params=types.ElicitRequestFormParams(message=key, requested_schema=FORM))
        return types.InputRequiredResult(input_requests={"q": question})
    elif params.name == "wait":
        try:
            await context.session.report_progress(1, 2)
            await anyio.sleep_forever()
        finally:
            waits[key] = "cancelled"
    elif params.name == "grow":
        names.append(key)
        await (bus.publish(ToolsListChanged()) if modern else context.session.send_tool_list_changed())
    return types.CallToolResult(content=[types.TextContent(text=json.dumps(facts))])


server = Server("sdk", on_list_tools=list_tools, on_call_tool=call_tool, on_subscriptions_listen=ListenHandler(bus))
options = server.create_initialization_options(NotificationOptions(tools_changed=True))
sse = SseServerTransport("/messages/")


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, options)


async def serve_sse(request):
    async with sse.connect_sse(request.scope, request.receive, request._send) as streams:
        await server.run(*streams, options)
    return Response()


if sys.argv[1] == "stdio":
    anyio.run(serve_stdio)
else:
    app = server.streamable_http_app()
    app.router.routes += [Route("/sse", serve_sse), Mount("/messages/", app=sse.handle_post_message)]
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
