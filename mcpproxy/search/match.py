"""Whether anything fits: logistic models of the best evidence, fitted by benchmarks/ranking/fit_match.py."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from mcpproxy.core.types import Json
from mcpproxy.search.encoders import Floats
from mcpproxy.search.hits import Match

CALIBRATION = Path(__file__).with_name("calibration.json")


@cache
def _calibration() -> Json:
    return dict(json.loads(CALIBRATION.read_bytes()))


def chance(model: Json, signals: Mapping[str, float], vector: Floats | None) -> float:
    """The task's own vector sets the bar: a casual request is far from even the right tool, yet is not small talk."""
    odds = model["bias"] + sum(weight * signals[name] for name, weight in model["weights"].items())
    if vector is not None:
        odds += float(vector @ np.asarray(model["direction"], np.float32))
    return (1 + math.tanh(odds / 2)) / 2


def judge(signals: Mapping[str, float], vector: Floats | None, calibration: Json | None = None) -> tuple[Match, float]:
    """The match, and the chance that the task's app is there.

    Each stage has a `weak` model, which knows tasks whose app is absent. The one `none` model knows those that no tool
    could do. It does without the reranker, with which it gave up on more tasks that had a tool.
    """
    models = calibration or _calibration()
    stage = "both" if "reranker" in signals else "first" if "cosine" in signals else "keyword"
    weak, none = models[stage]["weak"], models["first"]["none"]
    fit = chance(weak, signals, vector)
    # Keywords cannot tell a paraphrase from a stranger, so they give up only when no word is shared.
    nothing = not signals["keyword"] if stage == "keyword" else chance(none, signals, vector) < none["below"]
    return "none" if nothing else "weak" if fit < weak["below"] else "good", fit
