"""The files that keep each adapter's costs: those that `tune` measured, and those of the short calibration."""

import hashlib
import json
import os
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from .. import json_text
from ..errors import OpscopeError
from ..files import write_atomically

VERSION = 1
_LARGEST = 1 << 40
_MOST_BYTES = 1 << 20

Adapters = dict[str, dict[str, int]]

_warned: set[str] = set()


def store_path() -> Path:
    return Path(os.environ.get("OPSCOPE_TUNING_DIR") or platformdirs.user_data_path("opscope")) / "tuning.json"


def _calibration_path(adapter: str) -> Path:
    """Machines that share a home folder may have the same software driver, and other numbers of cores."""
    digest = hashlib.sha256(f"{adapter} {os.cpu_count()}".encode()).hexdigest()
    return platformdirs.user_cache_path("opscope") / "calibrations" / f"{digest[:16]}.json"


def load_calibration(adapter: str) -> dict[str, int]:
    try:
        return _read(_calibration_path(adapter)).get(adapter, {})
    except OpscopeError:
        return {}


def save_calibration(adapter: str, numbers: Mapping[str, int]) -> None:
    """Where the cache cannot be written, the next process calibrates again."""
    with suppress(OpscopeError):
        write_atomically(_calibration_path(adapter), _text({adapter: dict(numbers)}), lambda _: True)


def _text(adapters: Adapters) -> bytes:
    return (json.dumps({"version": VERSION, "adapters": adapters}, indent=2, sort_keys=True) + "\n").encode()


def load(adapter: str) -> dict[str, int]:
    """One adapter's tuned numbers. A file that cannot be used counts as empty, with one warning."""
    path = store_path()
    try:
        return _read(path).get(adapter, {})
    except OpscopeError as refusal:
        message = f"{refusal} It is ignored."
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, stacklevel=2)
    return {}


def check_replaceable() -> None:
    """Raises where `save` would refuse the file that is there."""
    _read(store_path())


def save(adapter: str, changes: Mapping[str, int] | None) -> None:
    """Sets some of an adapter's numbers, or with None removes them all. The rest of the file stays."""
    path = store_path()
    before = _read(path)
    after = {**before, adapter: {} if changes is None else {**before.get(adapter, {}), **changes}}
    if not after[adapter]:
        del after[adapter]
    if after != before:
        write_atomically(path, _text(after), lambda found: _read(found) == before)


def _read(path: Path) -> Adapters:
    """opscope writes the file whole, so one that does not read is somebody's work and must stay as it is."""
    try:
        if not path.exists():
            return {}
        if not path.is_file():
            raise OpscopeError("it is a folder or a device")
        if path.stat().st_size > _MOST_BYTES:
            raise OpscopeError(f"it is over {_MOST_BYTES:,} bytes long")
        return _checked(json_text.parse(raw)) if (raw := path.read_bytes()) else {}
    except (OpscopeError, OSError, RecursionError) as problem:
        cause = getattr(problem, "strerror", None) or str(problem).rstrip(".")
        raise OpscopeError(
            f"Cannot use the tuning file {path}: {cause}. "
            "Mend or delete it, or set OPSCOPE_TUNING_DIR to another folder."
        ) from None


def _checked(document: Any) -> Adapters:
    if not (version := _whole(document.get("version")) if isinstance(document, dict) else None):
        raise OpscopeError("it has no version number")
    if version > VERSION:
        raise OpscopeError("it is from a newer opscope")
    adapters = document.get("adapters")
    if not isinstance(adapters, dict) or not all(isinstance(own, dict) for own in adapters.values()):
        raise OpscopeError("'adapters' does not map each adapter to its numbers")
    for own in adapters.values():
        for name, value in own.items():
            own[name] = _whole(value)
            if own[name] is None:
                raise OpscopeError(f"{name!r:.60} is {value!r:.40}, not a whole number from 0 to {_LARGEST:,}")
    return adapters


def _whole(value: Any) -> int | None:
    """12, 12.0 and "12" alike."""
    found = re.fullmatch(r"([0-9]{1,13})(\.0*)?", str(value).strip())
    return int(found[1]) if found and int(found[1]) <= _LARGEST else None
