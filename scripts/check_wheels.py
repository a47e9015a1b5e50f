"""Check that mcpproxy installs from wheels alone on every system and Python that it claims. Needs uv and the network.

Each pair is resolved as an installer would resolve it, and then again with wheels only, at the same versions.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from os import environ
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ALL = ("3.11", "3.12", "3.13", "3.14")
# onnxruntime 1.23 is the last for Intel Macs and macOS 13, and has no wheels for Python 3.14.
OLD_MACS = ALL[:-1]
SYSTEMS = {
    "Linux, x86-64": ("x86_64-manylinux_2_28", None, ALL),
    "Linux, ARM": ("aarch64-manylinux_2_28", None, ALL),
    "Windows, x86-64": ("x86_64-pc-windows-msvc", None, ALL),
    "Windows, ARM": ("aarch64-pc-windows-msvc", None, ALL[1:]),
    "macOS 14, ARM": ("aarch64-apple-darwin", "14.0", ALL),
    "macOS 13, ARM": ("aarch64-apple-darwin", "13.0", OLD_MACS),
    "macOS 13, x86-64": ("x86_64-apple-darwin", "13.0", OLD_MACS),
}


def problem(system: str, python: str) -> str:
    """Why the project's dependencies have no wheels there, or nothing."""
    platform, macos, _ = SYSTEMS[system]
    command = ["uv", "pip", "compile", "--quiet", "--no-header", "--no-annotate"]
    command += ["--python-platform", platform, "--python-version", python]
    env = {**environ, "MACOSX_DEPLOYMENT_TARGET": macos} if macos else None
    done = subprocess.run([*command, ROOT / "pyproject.toml"], env=env, capture_output=True, text=True)
    if not done.returncode:
        wheels_only = [*command, "--only-binary", ":all:", "-"]
        done = subprocess.run(wheels_only, input=done.stdout, env=env, capture_output=True, text=True)
    return " ".join(done.stderr.split())[:400] if done.returncode else ""


def main() -> int:
    pairs = [(system, python) for system, (_, _, pythons) in SYSTEMS.items() for python in pythons]
    with ThreadPoolExecutor(4) as pool:
        problems = list(pool.map(lambda pair: problem(*pair), pairs))
    for (system, python), text in zip(pairs, problems, strict=True):
        print(f"{system}, Python {python}: {text or 'ok'}")
    return int(any(problems))


if __name__ == "__main__":
    sys.exit(main())
