"""One job of a batch, and what must stay the same in every release: its seed and fingerprint."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .flags import Options
from .inputs import map_files


@dataclass(frozen=True)
class Fingerprints:
    """Digests of all that decides a job's fit, and its prediction if it has test data."""

    fit: str
    test: str | None


@dataclass(frozen=True)
class Job:
    """A checked job.

    Attributes
    ----------
    name : str
    fit, test : dict
        The options of ``gslbnn fit``, seed included, and of ``gslbnn predict`` (or None).
    varied : dict
        The summary's columns that tell it from the other jobs of its pattern and grid.
    """

    name: str
    fit: Options
    test: Options | None
    varied: dict[str, Any]

    @property
    def paths(self) -> list[str]:
        """The files that it reads, each once."""
        paths: list[str] = []
        for options in (self.fit, self.test or {}):
            map_files(options, lambda file: paths.append(file.path))
        return list(dict.fromkeys(paths))

    def fingerprints(self, digest_of: Callable[[str], str]) -> Fingerprints:
        """Return the fingerprints, given each file's digest by its path.

        Options that the manifest leaves out are left out here, so a release that adds a flag
        does not make finished jobs run again.
        """

        def fingerprint(options: Options) -> str:
            described = map_files(options, lambda file: [file.written, digest_of(file.path)])
            described.pop("cores", None)
            return digest(json.dumps(described, sort_keys=True).encode())

        return Fingerprints(fingerprint(self.fit), fingerprint(self.test) if self.test else None)


def digest(content: bytes) -> str:
    """Return the SHA-256 of the bytes."""
    return hashlib.sha256(content).hexdigest()


def job_seed(batch_seed: int, name: str) -> int:
    """Return the seed of the job with this name, below 2**31."""
    return int(digest(f"{batch_seed}/{name}".encode())[:8], 16) >> 1
