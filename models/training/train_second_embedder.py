"""Tune a low-rank delta for the second embedder.

It learns from the requests alone and never from the first embedder, since its worth is that it errs elsewhere.
Requests must pick their tool among the batch's, and also among the vectors that earlier batches left behind.
"""

from __future__ import annotations

import random
from collections import defaultdict

import numpy as np
import torch
from data import Corpus, arguments, built_embedder, checkpoint, with_app
from networks import WIDTH, SecondEmbedder, optimiser
from train_embedder import RIVAL_SHARE, batches, loss

from mcpproxy.search import text
from mcpproxy.search.models import recipe

BATCH_TOOLS = 32
REQUESTS_A_TOOL = 3
TRAINING_TOKENS = 64
SHARPNESS = 25.0
EARLIER_WEIGHT = 0.3


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--rate", type=float, default=1.5e-3)
    options = parser.parse_args()
    torch.manual_seed(0)
    rng, draws = random.Random(0), np.random.default_rng(0)
    corpus = Corpus(options.catalog, recipe.current().models["embedder"].delta)
    model = SecondEmbedder(checkpoint("second_embedder"), options.rank)
    tokens = built_embedder("second_embedder", None).tokens
    by_tool = defaultdict(list)
    for request in corpus.training + corpus.read("harder_requests.jsonl"):
        if request.gold:
            by_tool[request.gold[0]].append(request)

    plan = [batch for _ in range(options.epochs) for batch in batches(corpus, list(by_tool), rng, BATCH_TOOLS)]
    step = optimiser(model, options.rate, len(plan))
    earlier, seen = torch.zeros(len(corpus.tools), WIDTH), np.zeros(len(corpus.tools), bool)
    for number, rows in enumerate(plan):
        drawn = (r for row in rows for r in rng.sample(by_tool[row], min(REQUESTS_A_TOOL, len(by_tool[row]))))
        requests = [with_app(request, rng) if rng.random() < 0.1 else request for request in drawn]
        rows = list({row: 1 for request in requests for row in request.gold})
        gold = [[rows.index(row) for row in request.gold] for request in requests]
        tasks = model([tokens(request.query, TRAINING_TOKENS) for request in requests])
        tools = model([tokens(text.passage(corpus.tools[row]), TRAINING_TOKENS) for row in rows])
        near = np.stack([corpus.rivals(request, 1.0, draws) for request in requests])
        far = near & seen & (draws.random(len(seen)) < RIVAL_SHARE)
        far[:, rows] = False
        in_batch = loss(tasks @ tools.T, near[:, rows], gold, SHARPNESS)
        among_all = loss(tasks @ torch.cat([tools, earlier]).T, np.hstack([near[:, rows], far]), gold, SHARPNESS)
        step((1 - EARLIER_WEIGHT) * in_batch + EARLIER_WEIGHT * among_all)
        earlier[rows], seen[rows] = tools.detach(), True
        if number % 20 == 0:
            print(f"step {number} of {len(plan)}: loss {in_batch.item():.2f}", flush=True)
    model.save(options.output)


if __name__ == "__main__":
    main()
