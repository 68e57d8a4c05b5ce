"""Where conda-forge is, according to the user's own conda settings."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ..support.errors import RunError

_CHANNEL = "conda-forge"
# Seconds for one request, the largest of which is about 70 MB.
_PATIENCE = 300


def conda_forge() -> tuple[str, int]:
    """Return the channel's name or address, and how many seconds a request may take."""
    settings = _settings()
    base = (settings.get("custom_channels") or {}).get(_CHANNEL) or settings.get("channel_alias")
    listed = [c for c in settings.get("channels") or () if c.rstrip("/").endswith(f"/{_CHANNEL}")]
    mirrors = (settings.get("mirrored_channels") or {}).get(_CHANNEL) or listed
    channel = f"{base.rstrip('/')}/{_CHANNEL}" if base else [*mirrors, _CHANNEL][0]
    return os.path.expandvars(channel), int(
        float(settings.get("remote_read_timeout_secs", _PATIENCE))
    )


def _settings() -> dict[str, Any]:
    """Return conda's settings, later places taking precedence as they do in conda."""
    import yaml

    prefix = os.environ.get("CONDA_PREFIX")
    places = ["/etc/conda/.condarc", "~/.config/conda/.condarc", "~/.conda/.condarc", "~/.condarc"]
    places += filter(None, [prefix and f"{prefix}/.condarc", os.environ.get("CONDARC")])
    settings: dict[str, Any] = {}
    for path in filter(Path.is_file, (Path(os.path.expanduser(place)) for place in places)):
        try:
            settings |= yaml.safe_load(path.read_bytes()) or {}
        except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
            raise RunError(f"Cannot read conda's settings in {path} ({error}). Mend it.") from None
    for name in ("channel_alias", "remote_read_timeout_secs"):
        if value := os.environ.get(f"CONDA_{name.upper()}"):
            settings[name] = value
    return settings
