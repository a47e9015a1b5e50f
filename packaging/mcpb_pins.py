"""What the .mcpb bundle asks for beyond pyproject.toml. scripts/check_wheels.py proves it on every system.

The host's uv picks one Python and one set of versions without looking at the system, so both must fit every one.
"""

PYTHONS = ("3.12", "3.13")
REQUIRES_PYTHON = ">=3.12,<3.14"
DEPENDENCIES = [
    "onnxruntime<1.24; sys_platform == 'darwin'",
    # Otherwise all would get the last versions for Intel Macs, which have no wheels for Windows on ARM.
    "onnxruntime>=1.24; sys_platform != 'darwin'",
    "cryptography>=49; sys_platform != 'darwin'",
]
