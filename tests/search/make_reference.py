"""Write reference.json: what transformers gives in fp32, with the recipe's deltas merged. Run when a delta changes.

PYTHONPATH=. python tests/search/make_reference.py    # needs torch and transformers
"""

import json
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from mcpproxy.search.models import recipe

TOOLS = [
    {"name": "commit", "description": "Records changes to the repository"},
    {"name": "forecast", "description": "查询城市的天气预报, or прогноз погоды, for a café in Zürich"},
]
TEXTS = [
    "commit my changes",
    "will it rain in 北京 tomorrow?",
    # Longer than the embedder's local attention window.
    " ".join(f"step {number} reads a file and writes a report." for number in range(11)),
]


def load(name, kind):
    model = recipe.current().models[name]
    source = {"pretrained_model_name_or_path": model.checkpoint.repository, "revision": model.checkpoint.revision}
    network = kind.from_pretrained(**source, dtype=torch.float32)
    delta = {key: torch.from_numpy(value).float() for key, value in np.load(model.delta).items()}
    for key, weight in network.state_dict().items():
        if f"{key}.up" in delta:
            weight += delta[f"{key}.up"] @ delta[f"{key}.down"]
        elif key in delta:
            weight += delta[key]
    return network, AutoTokenizer.from_pretrained(**source), delta


def embed(name):
    network, tokenizer, delta = load(name, AutoModel)
    for text in TEXTS:
        states = network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0]
        state = states.mean(0) if name == "second_embedder" else states[0]
        vector = state / state.norm()
        if name == "multilingual":
            vector = delta["projection.weight"] @ vector + delta["projection.bias"]
        yield {"text": text, "vector": [round(x, 4) for x in vector.tolist()]}


@torch.no_grad()
def main():
    vectors = {name: list(embed(name)) for name in ("embedder", "second_embedder", "multilingual")}
    network, tokenizer, _ = load("reranker", AutoModelForSequenceClassification)
    scores = []
    for task in TEXTS[:2]:
        for tool in TOOLS:
            pair = tokenizer(task, f"app: {tool['name']}. {tool['description']}", return_tensors="pt")
            scores.append({"task": task, "tool": tool, "score": round(network(**pair).logits.item(), 3)})
    Path(__file__).with_name("reference.json").write_text(json.dumps({"vectors": vectors, "scores": scores}) + "\n")


if __name__ == "__main__":
    main()
