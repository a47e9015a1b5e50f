"""The tests' mock server, with a tool that returns a large table and a journal that leaves large inputs out."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))
from mock_server import MockServer, text


class SoakServer(MockServer):
    def record(self, entry):
        if "arguments" in (params := entry.get("params", {})):
            entry = {**entry, "params": {**params, "arguments": {"n": params["arguments"].get("n")}}}
        super().record(entry)

    def do_table(self, arguments, call):
        rows = [
            {f"c{column}": f"r{row}" if column % 2 else row for column in range(20)} for row in range(arguments["rows"])
        ]
        return {**text({"rows": rows}), "structuredContent": {"rows": rows}}


if __name__ == "__main__":
    SoakServer(sys.argv[1]).run()
