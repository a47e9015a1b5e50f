"""Marks for tests that cannot run on every system."""

import os
import sys

import pytest

WINDOWS = sys.platform == "win32"
UNDER_WINE = WINDOWS and "WINEPREFIX" in os.environ


def not_on_windows(reason):
    return pytest.mark.skipif(WINDOWS, reason=reason)


def not_under_wine(lack):
    """For a test that should pass on Windows itself."""
    return pytest.mark.skipif(UNDER_WINE, reason=f"Wine {lack}")
