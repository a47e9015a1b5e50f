// A server built on the MCP Apps SDK: `node cart_app.mjs FOLDER`, where FOLDER has the SDK in its node_modules.
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const { resolve } = createRequire(join(process.argv[2], "package.json"));
const load = (name) => import(pathToFileURL(resolve(name)));
const { McpServer } = await load("@modelcontextprotocol/server");
const { StdioServerTransport } = await load("@modelcontextprotocol/server/stdio");
const apps = await load("@modelcontextprotocol/ext-apps/server");

const server = new McpServer({ name: "cart", version: "1" });
const resourceUri = "ui://cart/view.html";
let items = 0;
const state = () => {
  const views = apps.getUiCapability(server.server.getClientCapabilities())?.mimeTypes ?? [];
  return { content: [{ type: "text", text: JSON.stringify({ items, views }) }] };
};

apps.registerAppTool(server, "show_cart", { description: "Show the cart", _meta: { ui: { resourceUri } } }, state);
apps.registerAppTool(
  server,
  "add_item",
  { description: "Add an item to the cart", _meta: { ui: { resourceUri, visibility: ["app"] } } },
  () => (items++, state()),
);
apps.registerAppResource(server, "Cart", resourceUri, {}, () => ({
  contents: [
    { uri: resourceUri, mimeType: apps.RESOURCE_MIME_TYPE, text: "<h1>Cart</h1>", _meta: { ui: { prefersBorder: true } } },
  ],
}));
await server.connect(new StdioServerTransport());
