"""What the .mcpb bundle asks for beyond pyproject.toml. scripts/check_wheels.py proves it on every system.

The host's uv picks one Python and one set of versions without looking at the system, so both must fit every one.
"""

PYTHONS = ("3.12", "3.13")
REQUIRES_PYTHON = ">=3.12,<3.14"
DEPENDENCIES = [
    "onnxruntime<1.24; sys_platform == 'darwin'",
    # Otherwise all would get the last version for Intel Macs, which has no wheel for Windows on ARM.
    "cryptography>=49; sys_platform != 'darwin'",
]
