"""The models in plain torch, with low-rank adapters, for training on one CPU core.

Frozen weights are bfloat16 where the CPU has it. A batch is packed, so that the dense layers spend nothing on padding.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

WIDTH, HEADS = 384, 12
FAST = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


class Packed:
    """Sequences laid end to end, and the way to and from the padded form that attention needs."""

    def __init__(self, sequences: Sequence[Sequence[int]]) -> None:
        lengths = torch.tensor([len(s) for s in sequences])
        self.ids = torch.tensor([token for s in sequences for token in s])
        self.real = torch.arange(int(lengths.max())) < lengths[:, None]
        self.slots = self.real.flatten().nonzero()[:, 0]
        self.positions = self.slots % self.real.shape[1]
        self.firsts = lengths.cumsum(0) - lengths

    def attend(self, qkv: Tensor, reach: int | None = None) -> Tensor:
        count, longest = self.real.shape
        padded = qkv.new_zeros(count * longest, 3 * WIDTH).index_copy(0, self.slots, qkv)
        q, k, v = padded.view(count, longest, 3, HEADS, -1).permute(2, 0, 3, 1, 4).float().unbind()
        mask = self.real[:, None, None, :]
        if reach is not None and longest > reach:
            place = torch.arange(longest)
            mask = (mask & ((place[:, None] - place).abs() <= reach)) | torch.eye(longest, dtype=torch.bool)
        mixed = F.scaled_dot_product_attention(q, k, v, mask)
        return mixed.transpose(1, 2).reshape(-1, WIDTH).index_select(0, self.slots).to(qkv.dtype)


class Adapted(nn.Module):
    def __init__(self, checkpoint: Path, matrices: Sequence[str], whole: Sequence[str], rank: int) -> None:
        super().__init__()
        self.base = {name: t.float() for name, t in load_file(checkpoint).items()}
        self.frozen = {name: t.to(FAST) for name, t in self.base.items()}
        self.delta: dict[str, nn.Parameter] = {name: nn.Parameter(torch.zeros_like(self.base[name])) for name in whole}
        for name in matrices:
            rows, columns = self.base[name].shape
            self.delta[f"{name}.down"] = nn.Parameter(torch.randn(rank, columns) / columns**0.5)
            self.delta[f"{name}.up"] = nn.Parameter(torch.zeros(rows, rank))
        self.trained = nn.ParameterList(self.delta.values())

    def weight(self, name: str) -> Tensor:
        return self.base[name] + self.delta[name] if name in self.delta else self.base[name]

    def linear(self, x: Tensor, module: str) -> Tensor:
        name, x = f"{module}.weight", x.to(FAST)
        y = F.linear(x, self.frozen[name], self.frozen.get(f"{module}.bias"))
        if f"{name}.up" not in self.delta:
            return y
        return y.addmm_(F.linear(x, self.delta[f"{name}.down"].to(FAST)), self.delta[f"{name}.up"].to(FAST).T)

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **{name: p.detach().half().numpy() for name, p in self.delta.items()})

    def load(self, path: Path) -> None:
        with np.load(path) as archive, torch.no_grad():
            for name in archive:
                self.delta[name].copy_(torch.from_numpy(archive[name]))


class Embedder(Adapted):
    """ModernBERT; gives each sequence's first token, at unit length."""

    LAYERS = 12
    # They turn the positions in the wide layers and in the near ones.
    THETAS = (80000.0, 10000.0)
    activate = staticmethod(F.gelu)

    def __init__(self, checkpoint: Path, rank: int = 0) -> None:
        parts = ("attn.Wqkv", "attn.Wo", "mlp.Wi", "mlp.Wo") if rank else ()
        super().__init__(checkpoint, [f"layers.{n}.{p}.weight" for n in range(self.LAYERS) for p in parts], [], rank)

    def norm(self, x: Tensor, module: str) -> Tensor:
        return F.layer_norm(x, [WIDTH], self.base[f"{module}.weight"], eps=1e-5)

    def forward(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        batch = Packed(sequences)
        turns = {}
        for local, theta in zip((False, True), self.THETAS, strict=True):
            angles = batch.positions[:, None, None] * theta ** (-torch.arange(16) / 16)
            # The values' heads turn by nothing, so that queries, keys and values go through one product.
            angles = angles * (torch.arange(3 * HEADS) < 2 * HEADS)[:, None]
            cos, sin = angles.cos().to(FAST), angles.sin().to(FAST)
            turns[local] = torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)
        x = self.norm(self.base["embeddings.tok_embeddings.weight"][batch.ids], "embeddings.norm")
        for n in range(self.LAYERS):
            layer, local = f"layers.{n}", n % 3 != 0
            qkv = self.linear(self.norm(x, f"{layer}.attn_norm") if n else x, f"{layer}.attn.Wqkv").view(len(x), -1, 32)
            qkv = torch.addcmul(qkv * turns[local][0], qkv.roll(16, -1), turns[local][1])
            mixed = batch.attend(qkv.flatten(1), 64 if local else None)
            if n == self.LAYERS - 1:
                x, mixed = x[batch.firsts], mixed[batch.firsts]
            x = x + self.linear(mixed, f"{layer}.attn.Wo")
            value, gate = self.linear(self.norm(x, f"{layer}.mlp_norm"), f"{layer}.mlp.Wi").chunk(2, -1)
            x = x + self.linear(self.activate(value.contiguous()) * gate, f"{layer}.mlp.Wo")
        return F.normalize(self.norm(x, "final_norm"), dim=-1)


class Multilingual(Embedder):
    """Gives a guess at each English embedder's vector, through a last layer that the published model lacks."""

    THETAS = (150000.0, 160000.0)
    activate = staticmethod(F.silu)

    def __init__(self, checkpoint: Path, rank: int, last_layer: dict[str, np.ndarray]) -> None:
        super().__init__(checkpoint, rank)
        for name, values in last_layer.items():
            self.delta[name] = nn.Parameter(torch.tensor(values, dtype=torch.float32))
            self.trained.append(self.delta[name])

    def forward(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        guesses = F.linear(super().forward(sequences), self.delta["projection.weight"], self.delta["projection.bias"])
        return F.normalize(guesses.view(-1, 2, WIDTH), dim=-1)


class Bert(Adapted):
    """Six layers of BERT. `prefix` starts the name of each weight."""

    LAYERS = 6
    SEPARATOR = 102

    def __init__(self, checkpoint: Path, prefix: str, whole: Sequence[str], rank: int) -> None:
        parts = ("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense")
        parts += ("intermediate.dense", "output.dense")
        matrices = [f"{prefix}encoder.layer.{n}.{p}.weight" for n in range(self.LAYERS) for p in parts]
        super().__init__(checkpoint, matrices if rank else [], whole if rank else [], rank)
        self.prefix = prefix

    def norm(self, x: Tensor, module: str) -> Tensor:
        weight, bias = (self.base[f"{module}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return F.layer_norm(x, [WIDTH], weight, bias, eps=1e-12)

    def states(self, sequences: Sequence[Sequence[int]], batch: Packed, *, first_only: bool) -> Tensor:
        sides = torch.cat([torch.arange(len(s)) > s.index(self.SEPARATOR) for s in sequences]).long()
        tables = (("word", batch.ids), ("position", batch.positions), ("token_type", sides))
        word, place, side = (self.base[f"{self.prefix}embeddings.{n}_embeddings.weight"][rows] for n, rows in tables)
        x = self.norm(word + place + side, f"{self.prefix}embeddings")
        for n in range(self.LAYERS):
            layer, low = f"{self.prefix}encoder.layer.{n}", x.to(FAST)
            qkv = [self.linear(low, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
            mixed = batch.attend(torch.cat(qkv, -1))
            if first_only and n == self.LAYERS - 1:
                x, mixed = x[batch.firsts], mixed[batch.firsts]
            x = self.norm(x + self.linear(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
            inner = F.gelu(self.linear(x, f"{layer}.intermediate.dense"))
            x = self.norm(x + self.linear(inner, f"{layer}.output.dense"), f"{layer}.output")
        return x


class SecondEmbedder(Bert):
    """Gives the mean of each sequence's states, at unit length."""

    def __init__(self, checkpoint: Path, rank: int = 0) -> None:
        super().__init__(checkpoint, "", [], rank)

    def forward(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        batch = Packed(sequences)
        states, owners = self.states(sequences, batch, first_only=False), batch.slots // batch.real.shape[1]
        return F.normalize(states.new_zeros(len(sequences), WIDTH).index_add(0, owners, states), dim=-1)


class Reranker(Bert):
    """Has one output; a sequence is [CLS] task [SEP] tool [SEP]."""

    def __init__(self, checkpoint: Path, rank: int = 0) -> None:
        super().__init__(checkpoint, "bert.", ["classifier.weight", "classifier.bias", "bert.pooler.dense.bias"], rank)

    def forward(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        x = self.states(sequences, Packed(sequences), first_only=True)
        pooled = F.linear(x, self.weight("bert.pooler.dense.weight"), self.weight("bert.pooler.dense.bias")).tanh()
        return F.linear(pooled, self.weight("classifier.weight"), self.weight("classifier.bias"))[:, 0]


def optimiser(model: Adapted, rate: float, steps: int) -> Callable[[Tensor], None]:
    """A function that takes one AdamW step on a loss; the rate warms up, then falls to nothing."""
    adam = torch.optim.AdamW(model.parameters(), rate, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda n: min((n + 1) / (0.05 * steps), 1.02 - n / steps))

    def step(loss: Tensor) -> None:
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        adam.step()
        schedule.step()
        adam.zero_grad()

    return step


def save_now_and_then(model: Adapted, losses: Sequence[float], steps: int, output: Path) -> None:
    """`losses` has one for each step so far. After every hundredth and the last, it prints their mean and saves."""
    if len(losses) % 100 == 0 or len(losses) == steps:
        print(f"step {len(losses)} of {steps}: loss {np.mean(losses[-100:]):.3f}", flush=True)
        model.save(output)
