"""A registry on loopback, built to the official OpenAPI file: paged, and slow or failing when told."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


def entry(name, description="", status="active", **server):
    meta = {"io.modelcontextprotocol.registry/official": {"status": status, "isLatest": True}}
    return {"server": {"name": name, "description": description, "version": "1.2.3", **server}, "_meta": meta}


def package(kind, identifier, **more):
    return {"registryType": kind, "identifier": identifier, "version": "1.2.3", "transport": {"type": "stdio"}, **more}


class Registry(ThreadingHTTPServer):
    """`faults` maps a request's number to a status, to bytes for its body, or to "hang"."""

    def __init__(self, entries, page=2):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.entries, self.page, self.updated = entries, page, []
        self.faults, self.queries, self.closing = {}, [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *details):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, url = self.server, urlsplit(self.path)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        fault = registry.faults.get(len(registry.queries))
        registry.queries.append(query)
        if fault == "hang":
            registry.closing.wait(60)
        elif fault:
            self.answer(*((fault, b"{}") if isinstance(fault, int) else (200, fault)))
        elif url.path == "/v0.1/servers":
            entries, start = (
                registry.updated if "updated_since" in query else registry.entries,
                int(query.get("cursor", 0)),
            )
            end = start + registry.page
            metadata = {"count": len(entries[start:end]), **({"nextCursor": str(end)} if end < len(entries) else {})}
            self.answer(200, json.dumps({"servers": entries[start:end], "metadata": metadata}).encode())
        else:
            found = [item for item in registry.entries if item["server"]["name"] == unquote(url.path.split("/")[3])]
            self.answer(200 if found else 404, json.dumps(found[0] if found else {"error": "not found"}).encode())

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *details):
        pass
