"""Fit the multilingual model's last layer, which maps its vector to those of the two English embedders.

It is a ridge regression, mostly on English texts: the published model already puts a translation near its original.
Run it again whenever an English embedder changes.
"""

from __future__ import annotations

import random

import numpy as np
from data import Corpus, arguments, built_embedder, read_lines

from mcpproxy.search import text
from mcpproxy.search.encoders import WIDTH, Floats
from mcpproxy.search.models import recipe

TOOLS, OTHER_REQUESTS = 1000, 4000
TRANSLATION_WEIGHT = 3.0
RIDGE = 0.1
# A regression's guesses huddle round the mean, where they are near every tool. This spreads them out again.
STRETCH = 1.5


def regress(sources: Floats, targets: Floats, weights: Floats) -> dict[str, Floats]:
    source_mean, target_mean = (np.average(rows, 0, weights) for rows in (sources, targets))
    weighted = (sources - source_mean).T * weights
    slope = np.linalg.solve(
        weighted @ (sources - source_mean) + RIDGE * np.eye(WIDTH), weighted @ (targets - target_mean)
    )
    layer = {"projection.weight": STRETCH * slope.T, "projection.bias": target_mean - STRETCH * source_mean @ slope}
    return {name: values.astype(np.float16) for name, values in layer.items()}


def main() -> None:
    options, rng, models = arguments(__doc__).parse_args(), random.Random(0), recipe.current().models
    corpus = Corpus(options.catalog, models["embedder"].delta)
    english = corpus.embedder, built_embedder("second_embedder", models["second_embedder"].delta)
    unfitted = {"projection.weight": np.zeros((2 * WIDTH, WIDTH)), "projection.bias": np.zeros(2 * WIDTH)}
    multilingual = built_embedder("multilingual", unfitted)

    texts = [request.query for request in corpus.training if request.kind == "plain"]
    texts += rng.sample([request.query for request in corpus.training if request.kind != "plain"], OTHER_REQUESTS)
    texts += [text.passage(corpus.tools[row]) for row in rng.sample(np.flatnonzero(corpus.trainable).tolist(), TOOLS)]
    pairs = [(words, words, 1.0) for words in texts]
    for line in read_lines("translations.jsonl"):
        pairs += [(words, line["en"], TRANSLATION_WEIGHT) for words in line.values()]
    sources = np.array([multilingual.embed(words)[-WIDTH:] for words, _, _ in pairs])
    targets = np.array([np.concatenate([embedder.embed(words) for embedder in english]) for _, words, _ in pairs])
    np.savez_compressed(options.output, **regress(sources, targets, np.array([weight for *_, weight in pairs])))


if __name__ == "__main__":
    main()
