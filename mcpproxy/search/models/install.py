"""The models folder: whether it is ready, filling it, and copying it for a machine with no network.

Each recipe is built in a folder of its own name, which appears in one step and never changes afterwards, because
running proxies map its files.
"""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mcpproxy.core.errors import ProxyError
from mcpproxy.core.files import locked
from mcpproxy.search.models import download, recipe

Progress = Callable[[int, int], None]

RECEIPT = "receipt.json"
RECEIPT_VERSION = 1
FILES = ("model.onnx", "weights.bin", "tokenizer.json")
# Another pull may be downloading on a slow line.
PULL_LOCK_SECONDS = 1800


@dataclass(frozen=True)
class Status:
    """Whether the models can be used, and if not, what to do."""

    ready: bool
    detail: str
    folder: Path


def status(models_dir: Path, *, verify: bool = False) -> Status:
    """Checks the files' sizes, and with `verify` their checksums."""
    folder = models_dir / recipe.current().folder_name
    try:
        if not folder.exists():
            state = "are for another version of mcpproxy" if any(models_dir.glob("int8-*")) else "are not installed"
            return Status(False, f"The ranking models {state}. Run: mcpproxy models pull", folder)
        size = _check(folder, verify)
    except (OSError, ValueError, LookupError, TypeError) as error:
        return Status(False, f"The ranking models are damaged ({error}). Run: mcpproxy models pull", folder)
    return Status(True, f"The ranking models are ready: {size / 1e6:.0f} MB in {folder}", folder)


def pull(models_dir: Path, source: Path | None = None, progress: Progress | None = None) -> Status:
    """Install the models unless they are there and intact.

    `source` is an export, or any folder with the published files beneath it. `progress` gets bytes done and in all.
    """
    return _install(models_dir, lambda staging: _fill(staging, source, progress or (lambda done, total: None)))


def export(models_dir: Path, target: Path) -> Status:
    installed = status(models_dir, verify=True)
    if not installed.ready:
        raise ProxyError(installed.detail)
    return _install(target, lambda staging: _copy(installed.folder, staging), tidy=False)


def _names() -> list[str]:
    return [f"{model}/{file}" for model in recipe.current().models for file in FILES]


def _check(folder: Path, verify: bool) -> int:
    receipt = json.loads((folder / RECEIPT).read_bytes())
    if receipt["version"] != RECEIPT_VERSION:
        raise ValueError(f"{RECEIPT} is not in format version {RECEIPT_VERSION}")
    for name in _names():
        path, expected = folder / name, receipt["files"][name]
        if path.stat().st_size != expected["bytes"] or (verify and recipe.sha256(path) != expected["sha256"]):
            raise ValueError(f"{path} has changed")
    return sum(receipt["files"][name]["bytes"] for name in _names())


def _install(models_dir: Path, fill: Callable[[Path], None], *, tidy: bool = True) -> Status:
    try:
        if (found := status(models_dir, verify=True)).ready:
            return found
        models_dir.mkdir(parents=True, exist_ok=True)
        with locked(models_dir / "models", PULL_LOCK_SECONDS):
            if not status(models_dir, verify=True).ready:
                with _staged(found.folder) as staging:
                    fill(staging)
            if tidy:
                _remove_old(found.folder)
    except OSError as error:
        raise ProxyError(f"Could not write the models to {models_dir}: {error}") from error
    return status(models_dir)


@contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    for abandoned in folder.parent.glob(".int8-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".int8-", ignore_cleanup_errors=True) as name:
        staging = Path(name, "new")
        for model in recipe.current().models:
            (staging / model).mkdir(parents=True)
        yield staging
        if folder.exists():
            folder.rename(Path(name, "damaged"))
        staging.rename(folder)


def _remove_old(folder: Path) -> None:
    """The newest of the other builds stays, since a proxy of the version before may still be running."""
    others = [receipt.parent for receipt in folder.parent.glob(f"int8-*/{RECEIPT}") if receipt.parent != folder]
    for old in sorted(others, key=lambda path: path.stat().st_mtime)[:-1]:
        shutil.rmtree(old, ignore_errors=True)


def _copy(built: Path, staging: Path) -> None:
    for name in (*_names(), RECEIPT):
        shutil.copyfile(built / name, staging / name)


def _fill(staging: Path, source: Path | None, progress: Progress) -> None:
    plan = recipe.current()
    if source:
        if not source.is_dir():
            raise ProxyError(f"{source} is not a folder. Name one that `mcpproxy models export` made.")
        exported = status(source.parent if source.name == plan.folder_name else source, verify=True)
        if exported.ready:
            _copy(exported.folder, staging)
            return
        if exported.folder.exists():
            raise ProxyError(f"The export in {source} is damaged or incomplete. Export and copy it again.")
    total, done = sum(file.size for file in plan.published), 0

    def received(count: int) -> None:
        progress(done + count, total)

    paths = {}
    for file in plan.published:
        paths[file] = download.find(file, source) if source else download.fetch(file, received)
        received(file.size)
        done += file.size
    _build(staging, paths)


def _build(staging: Path, paths: dict[recipe.Published, Path]) -> None:
    from mcpproxy.search.models.quantize import write_weights

    for name, model in recipe.current().models.items():
        graph, weights, tokenizer = (staging / name / file for file in FILES)
        shutil.copyfile(model.graph, graph)
        shutil.copyfile(paths[model.tokenizer], tokenizer)
        write_weights(paths[model.checkpoint], model.delta, json.loads(model.layout.read_bytes()), weights)
    files = {n: {"bytes": (staging / n).stat().st_size, "sha256": recipe.sha256(staging / n)} for n in _names()}
    (staging / RECEIPT).write_text(json.dumps({"version": RECEIPT_VERSION, "files": files}, indent=1))
