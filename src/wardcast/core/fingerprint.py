"""Checksums of inputs and code, which show whether a stored result is still valid."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

# The packages that determine a stored number, including subpackages and pretrained weights.
PACKAGES = ("core", "settings", "expectations", "ingest", "models", "forecasting", "planning")
SUFFIXES = (".py", ".toml", ".safetensors")


@cache
def get_code_version() -> str:
    """Return the release number plus a checksum of the files in `PACKAGES`."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        # `find_spec` does not import the package.
        spec = find_spec(f"wardcast.{package}")
        assert spec and spec.origin
        for path in sorted(Path(spec.origin).parent.rglob("*")):
            if path.suffix in SUFFIXES:
                digest.update(path.read_bytes())
    return f"{version('wardcast')}+{digest.hexdigest()[:10]}"


def compute_fingerprint(*inputs: object) -> str:
    """Return a checksum of `inputs` and the code version."""
    digest = hashlib.sha256()
    for part in _iter_bytes([get_code_version(), *inputs]):
        digest.update(part)
    return digest.hexdigest()


def _iter_bytes(value: object) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
        yield repr(value.shape).encode()
        yield value.tobytes()
    elif isinstance(value, pl.DataFrame):
        yield from _iter_bytes([value.schema, value.width and value.hash_rows().to_numpy()])
    elif is_dataclass(value):
        yield from _iter_bytes([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, Mapping):
        yield from _iter_bytes(list(value.items()))
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _iter_bytes(item)
    else:
        yield f"{value!r},".encode()
