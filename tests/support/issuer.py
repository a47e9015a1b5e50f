"""A strict OAuth issuer and the MCP server that it protects, on one loopback port."""

import base64
import hashlib
import json
import secrets
import threading
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOOLS = [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in ("whoami", "admin")]


class Issuer(ThreadingHTTPServer):
    """Each code and each refresh token works once. `whoami` echoes the caller's token; `admin` needs that scope.

    `documents` holds Client ID Metadata Documents by their URL, as if it had fetched them.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.protected, self.registration, self.consent_page, self.denies = True, True, False, False
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.documents = {}
        self.issued, self.grants, self.calls = [], [], []
        self.before_refresh = self.on_rejection = lambda: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()

    def issue(self, grant):
        access, refresh = f"at-{secrets.token_hex(12)}", f"rt-{secrets.token_hex(12)}"
        self.access[access] = self.refresh[refresh] = grant
        self.issued += [access, refresh]
        tokens = {"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600}
        return {**tokens, "scope": grant.get("scope", "")}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, status, content=None, headers=None):
        data = content.encode() if isinstance(content, str) else json.dumps(content).encode() if content else b""
        self.send_response(status)
        kind = "text/html" if isinstance(content, str) else "application/json"
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        issuer, target = self.server, urlsplit(self.path)
        if target.path.startswith("/.well-known/oauth-protected-resource"):
            resource = {"resource": issuer.url, "authorization_servers": [issuer.origin], "scopes_supported": ["read"]}
            self.reply(200, resource)
        elif target.path == "/.well-known/oauth-authorization-server":
            paths = {"authorization": "authorize", "token": "token", "revocation": "revoke"}
            paths |= {"registration": "register"} if issuer.registration else {}
            endpoints = {f"{name}_endpoint": f"{issuer.origin}/{path}" for name, path in paths.items()}
            endpoints["client_id_metadata_document_supported"] = bool(issuer.documents)
            self.reply(200, {"issuer": issuer.origin, "code_challenge_methods_supported": ["S256"], **endpoints})
        elif target.path == "/authorize":
            self.authorize(dict(parse_qsl(target.query)))
        else:
            self.reply(405 if target.path == "/mcp" else 404)

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"])).decode()
        name = urlsplit(self.path).path.strip("/")
        getattr(self, f"post_{name}")(json.loads(data) if name in ("mcp", "register") else dict(parse_qsl(data)))

    def authorize(self, query):
        issuer = self.server
        issuer.clients |= issuer.documents
        client = issuer.clients.get(query["client_id"])
        if (
            not client
            or query["redirect_uri"] not in client["redirect_uris"]
            or query["code_challenge_method"] != "S256"
        ):
            return self.reply(400, "Unknown client or redirect address")
        issuer.codes[code := secrets.token_hex(8)] = query
        outcome = {"error": "access_denied"} if issuer.denies else {"code": code}
        back = f"{query['redirect_uri']}?{urlencode({**outcome, 'state': query['state']})}"
        if issuer.consent_page:
            return self.reply(200, f'<h1>Test issuer</h1><a href="{escape(back)}">Allow</a>')
        return self.reply(302, headers={"Location": back})

    def post_register(self, client):
        self.server.clients[name := secrets.token_hex(4)] = client
        self.reply(201, {**client, "client_id": name})

    def post_token(self, form):
        issuer = self.server
        if basic := self.headers.get("Authorization"):
            form["client_id"], form["client_secret"] = base64.b64decode(basic.split()[1]).decode().split(":")
        issuer.grants.append(form["grant_type"])
        if form.get("client_secret") != issuer.clients[form["client_id"]].get("client_secret"):
            return self.reply(401, {"error": "invalid_client"})
        if form["grant_type"] == "refresh_token":
            issuer.before_refresh()
            grant = issuer.refresh.pop(form["refresh_token"], None)
        else:
            grant = issuer.codes.pop(form["code"], None)
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
            if grant and (grant["code_challenge"], grant["redirect_uri"]) != (proof.rstrip("="), form["redirect_uri"]):
                grant = None
        if grant is None or form["resource"].partition("?")[0] != issuer.url:
            return self.reply(400, {"error": "invalid_grant", "error_description": f"Refused: {form}"})
        return self.reply(200, issuer.issue(grant))

    def post_revoke(self, form):
        for tokens in (self.server.access, self.server.refresh):
            tokens.pop(form["token"], None)
        self.reply(200)

    def post_mcp(self, message):
        issuer, params = self.server, message.get("params", {})
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        challenge = f'Bearer resource_metadata="{issuer.origin}/.well-known/oauth-protected-resource"'
        if issuer.protected and token not in issuer.access:
            issuer.on_rejection()
            return self.reply(401, headers={"WWW-Authenticate": challenge})
        if "id" not in message:
            return self.reply(202)
        if message["method"] == "initialize":
            info = {"name": "protected", "version": "1"}
            result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
        elif message["method"] == "tools/call":
            if params["name"] == "admin" and "admin" not in issuer.access[token]["scope"].split():
                more = f'{challenge}, error="insufficient_scope", scope="admin"'
                return self.reply(403, headers={"WWW-Authenticate": more})
            issuer.calls.append(params["name"])
            result = {"content": [{"type": "text", "text": f"You sent '{token}'"}]}
        else:
            result = {"tools": TOOLS}
        return self.reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": result})
