"""Both installers run this with each Python that they find. It prints the version of one that has wheels, or fails.

An argument names the one version that will do. scripts/check_wheels.py proves the table that this stands for.
"""

import platform
import sys
import sysconfig


def versions(system, machine, macos):
    """The oldest and the newest minor version of Python 3 for which every dependency has a wheel."""
    if system == "Darwin" and (machine != "arm64" or int(macos.split(".")[0] or 0) < 14):
        # onnxruntime 1.23 is the last for Intel Macs and macOS 13.
        return 11, 13
    if system == "Windows" and machine == "arm64":
        return 12, 14
    return 11, 14


def fits(wanted):
    machine = "arm64" if sysconfig.get_platform() == "win-arm64" else platform.machine()
    oldest, newest = versions(platform.system(), machine, platform.mac_ver()[0])
    ordinary = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
    in_range = (3, oldest) <= sys.version_info[:2] <= (3, newest)
    return ordinary and sys.maxsize > 2**32 and in_range and wanted in ("", version())


def version():
    return ".".join(platform.python_version_tuple()[:2])


if __name__ == "__main__":
    if not fits("".join(sys.argv[1:])):
        sys.exit(1)
    print(version())
