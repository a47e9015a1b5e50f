"""Fuzz one parser with atheris, which must be installed. It stops at the first input that breaks it, and saves that.

python -m benchmarks.stress.fuzz wire|jsonc|toml|references|snippets|masker [SECONDS]
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mcpproxy"]):
    from benchmarks.stress.parsers import TARGETS

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(__doc__)
check, examples = TARGETS[sys.argv[1]]
folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{sys.argv[1]}-"))
(corpus := folder / "corpus").mkdir()
for number, example in enumerate(examples):
    (corpus / str(number)).write_bytes(example)
seconds = sys.argv[2] if len(sys.argv) > 2 else "300"
flags = [f"-max_total_time={seconds}", "-max_len=2000", "-timeout=20", f"-artifact_prefix={folder}/"]
atheris.Setup([sys.argv[0], *flags, str(corpus)], check)
atheris.Fuzz()
