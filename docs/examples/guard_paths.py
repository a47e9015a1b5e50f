"""A before_call hook: `guard_paths.py FOLDER` asks the person before a call names a path outside FOLDER."""

import json
import sys
from pathlib import Path

PATH_INPUTS = ("path", "paths", "source", "destination", "repo_path")

folder = Path(sys.argv[1]).expanduser().resolve()
inputs = json.load(sys.stdin)["inputs"]
answer = {"decision": "allow", "inputs": inputs}
for key in sorted(inputs.keys() & PATH_INPUTS):
    several = isinstance(inputs[key], list)
    paths = [(folder / Path(text).expanduser()).resolve() for text in (inputs[key] if several else [inputs[key]])]
    # The server gets the paths that were checked, since it may read a relative one from another folder.
    inputs[key] = [str(path) for path in paths] if several else str(paths[0])
    if outside := [str(path) for path in paths if not path.is_relative_to(folder)]:
        # A standing approval covers every call for which the reason is the same, so it names the paths.
        reason = f"{answer.get('reason', '')} `{key}` is outside {folder}: {', '.join(outside)}."
        answer.update(decision="ask", reason=reason.strip())
print(json.dumps(answer))
