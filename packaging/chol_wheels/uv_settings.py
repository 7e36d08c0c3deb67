"""The part of a user's uv settings that says where packages come from, without what says which to take.

A project's constraints and overrides would hide installs that a wheel's users can get. uv has no switch that
leaves out those alone, so its settings files are found as it finds them, and filtered.
"""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from chol.errors import InputError

RESOLVER_VARIABLES = (
    *("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_EXCLUDE_NEWER", "UV_EXCLUDE_NEWER_PACKAGE"),
    *("UV_PRERELEASE", "UV_RESOLUTION", "UV_TORCH_BACKEND", "UV_REQUIRE_HASHES", "UV_NO_CONFIG"),
)
_PLACES = ("index", "index-url", "extra-index-url", "find-links", "cache-dir")
_ACCESS = (
    *("no-index", "index-strategy", "keyring-provider", "offline", "native-tls", "system-certs"),
    *("allow-insecure-host", "http-proxy", "https-proxy", "no-proxy"),
)


def index_only(folder: Path, environ: Mapping[str, str]) -> str:
    """A uv.toml with the index settings that are in force in `folder`."""
    merged: dict[str, Any] = {}
    for file in _files(folder, environ):
        _merge(merged, _read(file) or {}, file.parent)
    return tomli_w.dumps(merged)


def _files(folder: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    """The project's, the user's and the system's settings, in order of precedence."""
    if named := environ.get("UV_CONFIG_FILE"):
        yield Path(named).absolute()
    elif environ.get("UV_NO_CONFIG", "").lower() not in ("1", "true", "yes", "on"):
        project = [
            each / name for each in (folder, *folder.parents) for name in ("uv.toml", "pyproject.toml")
        ]
        user = [Path(environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "uv/uv.toml")]
        roots = [*(environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
        for files in (project, user, [Path(root, "uv/uv.toml") for root in roots]):
            if found := next((file for file in files if file.is_file() and _read(file) is not None), None):
                yield found


def _read(file: Path) -> Any:
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"uv's settings in {file} cannot be read: {error}") from None
    return settings.get("tool", {}).get("uv") if file.name == "pyproject.toml" else settings


def _merge(merged: dict[str, Any], settings: Mapping[str, Any], folder: Path) -> None:
    for key, value in settings.items():
        if key == "pip" and isinstance(value, dict):
            _merge(merged.setdefault(key, {}), value, folder)
        elif key in (*_PLACES, *_ACCESS):
            kept = _anchored(value, folder) if key in _PLACES else value
            merged[key] = merged.get(key, []) + kept if isinstance(kept, list) else merged.get(key, kept)


def _anchored(place: Any, folder: Path) -> Any:
    """A setting with its relative paths made absolute, since they start from its file's folder."""
    if isinstance(place, list):
        return [_anchored(each, folder) for each in place]
    if isinstance(place, dict):
        return {key: _anchored(value, folder) if key == "url" else value for key, value in place.items()}
    return str(folder / place) if isinstance(place, str) and "://" not in place else place
