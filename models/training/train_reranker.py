"""Tune a low-rank delta for the reranker, on the tools that the first stage confuses with the right one."""

from __future__ import annotations

import random
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from data import Corpus, Request, arguments, checkpoint, with_app
from networks import Reranker, optimiser, save_now_and_then

from mcpproxy.search import text

LISTS_A_BATCH = 8
LIST_LENGTH = 4
CONFUSED = 8
RIVAL_SHARE = 0.2
# Besides ordering a list, each score should say by itself whether the tool fits.
POINTWISE_WEIGHT = 0.3


def candidates(corpus: Corpus, request: Request, vector: np.ndarray, draws: np.random.Generator) -> list[int]:
    """The right tool, if there is one, and then wrong ones, the closest most often."""
    rivals = corpus.rivals(request, RIVAL_SHARE, draws)
    rivals[list(request.gold)] = False
    closest = np.argsort(np.where(rivals, -(corpus.vectors @ vector), 1))[:CONFUSED]
    odds = 1 / np.arange(1, CONFUSED + 1)
    right = [int(draws.choice(request.gold))] if request.gold else []
    return right + draws.choice(closest, LIST_LENGTH - len(right), replace=False, p=odds / odds.sum()).tolist()


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("embedder", type=Path, help="the embedder's delta")
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--rate", type=float, default=1.5e-3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rng, draws = random.Random(0), np.random.default_rng(0)
    corpus = Corpus(options.catalog, options.embedder)
    model = Reranker(checkpoint("reranker"), options.rank)
    tokens = corpus.models.reranker().tokens
    vector = cache(corpus.embedder.embed)

    step = optimiser(model, options.rate, options.steps)
    waiting: list[Request] = []
    losses = []
    for _ in range(options.steps):
        if len(waiting) < LISTS_A_BATCH:
            waiting = rng.sample(corpus.training, len(corpus.training))
        batch = [waiting.pop() for _ in range(LISTS_A_BATCH)]
        pairs = []
        for request in batch:
            query = (with_app(request, rng) if request.gold and rng.random() < 0.1 else request).query
            for row in candidates(corpus, request, vector(request.query), draws):
                left, right = tokens(query, text.passage(corpus.tools[row]))
                pairs.append(left + right)
        scores = model(pairs).view(LISTS_A_BATCH, LIST_LENGTH)
        fits = torch.zeros_like(scores)
        fits[:, 0] = torch.tensor([bool(request.gold) for request in batch])
        listwise = -(scores.log_softmax(1) * fits).sum(1).mean()
        step(listwise + POINTWISE_WEIGHT * F.binary_cross_entropy_with_logits(scores, fits))
        losses.append(listwise.item())
        save_now_and_then(model, losses, options.steps, options.output)


if __name__ == "__main__":
    main()
