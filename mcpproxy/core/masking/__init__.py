"""Keeping secrets out of what a model, a log or a cache gets."""

from mcpproxy.core.masking.masker import Masker

__all__ = ["Masker"]
