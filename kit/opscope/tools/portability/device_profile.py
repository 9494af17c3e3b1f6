"""`opscope.probe`, and the profile that it gives."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from ... import bundled, progress
from ...devices import find_device
from ...devices.shader_device import ShaderDevice
from ...errors import OpscopeError, UnsupportedError
from ...files import write_atomically
from ...judging.probes.behaviours import NARROW, Behaviour, behaviours_of
from ...judging.probes.builtins import BUILTINS, BuiltinError, builtin_error
from ...progress import stage_bar
from ...readers.document import Node
from ...runner.frames import DataFrame, data_frame
from ...runner.wording import amount
from ...tensors import FLOAT32, format_of
from ..documents import JsonFormat, read_records, render_html

# Each row carries its own words, so a file outlives a change of the probes.
PROFILE_JSON = JsonFormat("opscopeProfile", 1, "device profile", "probe", is_ascii=True)
_LIMITS = (
    "max-buffer-size",
    "max-storage-buffer-binding-size",
    "max-storage-buffers-per-shader-stage",
    "max-compute-invocations-per-workgroup",
    "max-compute-workgroup-storage-size",
    "max-compute-workgroups-per-dimension",
)


@dataclass(frozen=True)
class Measurements:
    device: str
    features: tuple[str, ...]
    limits: Mapping[str, int]
    behaviours: tuple[Behaviour, ...]
    builtins: tuple[BuiltinError, ...]


class DeviceProfile:
    """What a device was measured to do with numbers. It shows itself as a card in a notebook."""

    def __init__(self, record: Measurements) -> None:
        if not isinstance(record, Measurements):
            raise OpscopeError("A profile comes from opscope.probe(device), or from DeviceProfile.load(path).")
        self._record = record

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> "DeviceProfile":
        """A saved profile, or one that ships with opscope: "mesa22", "mesa26" or "swiftshader"."""
        if not isinstance(source, str | os.PathLike):
            raise OpscopeError(f"Expected a DeviceProfile, or the path of one; got {type(source).__name__}.")
        shipped = {path.stem: path for path in sorted((bundled.folder("data") / "profiles").glob("*.json"))}
        path = shipped.get(source.lower(), Path(source)) if isinstance(source, str) else Path(source)
        if not os.path.isfile(path):  # noqa: PTH113  Path.is_file raises on a name that is too long.
            raise OpscopeError(f"{path}: no such file. The profiles that ship are {', '.join(shipped)}.", field="path")
        return cls(_read(PROFILE_JSON.read(path)))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """As versioned JSON."""
        parts = asdict(self._record)
        for name in ("behaviours", "builtins"):  # Strict JSON has no number for infinity.
            parts[name] = [{key: "Infinity" if v == math.inf else v for key, v in row.items()} for row in parts[name]]
        return write_atomically(path, PROFILE_JSON.text(**parts).encode(), PROFILE_JSON.is_own)

    @property
    def description(self) -> str:
        return self._record.device

    @property
    def features(self) -> frozenset[str]:
        return frozenset(self._record.features)

    @property
    def limits(self) -> dict[str, int]:
        return dict(self._record.limits)

    @property
    def table(self) -> DataFrame:
        """A row for each probe, by name: what it gave, what IEEE 754 gives, and what a difference means."""

        return data_frame(map(asdict, self._record.behaviours)).set_index("name")

    @property
    def builtins(self) -> DataFrame:
        """A row for each builtin: its worst error on a range, and its `share` of what WGSL allows."""

        return data_frame(map(asdict, self._record.builtins)).set_index("builtin")

    def flushes_subnormals(self, dtype: Any = "float32") -> bool:
        """Whether inputs or results flush: in the dtype's own arithmetic where the device has it, else in float32."""
        stored = format_of(dtype)
        if not stored.is_float or not stored.mantissa_bits:
            raise OpscopeError(f"{stored} has no subnormals.", field="dtype")
        for where in (stored.name, f"{stored if stored.bits > 8 else NARROW} in {FLOAT32}"):
            found = [one for one in self._record.behaviours if one.name.startswith(f"flush/{where}/") and one.ran]
            if found:
                return any(one.meaning for one in found)
        raise UnsupportedError(f"{self.description} has no {stored} arithmetic.", field="dtype")

    def diff(self, *others: "DeviceProfile | str | os.PathLike[str]") -> DataFrame:
        """Where the profiles differ, with a column for each. An `other` may be whatever `load` takes."""
        import pandas as pd

        if not others:
            raise OpscopeError("Give at least one other profile, as in diff('swiftshader').")
        profiles = [self, *(one if isinstance(one, DeviceProfile) else self.load(one) for one in others)]
        answers = [dict(_answers(profile._record)) for profile in profiles]
        rows = {
            key: [one.get(key, "no" if key[0] == "Features" else "n/a") for one in answers]
            for some in answers
            for key in some
        }
        groups = list(dict.fromkeys(group for group, _ in rows))
        differing = sorted((key for key in rows if len(set(rows[key])) > 1), key=lambda key: groups.index(key[0]))
        index = pd.MultiIndex.from_tuples(differing, names=["group", "probe"])
        return data_frame([rows[key] for key in differing], index, [profile.description for profile in profiles])

    def _headline(self) -> str:
        ran = [one for one in self._record.behaviours if one.ran]
        builtins = "On the ranges tried, every builtin is within what WGSL allows."
        if over := ", ".join(one.builtin for one in self._record.builtins if one.share > 1):
            builtins = f"Past what WGSL allows: {over}."
        return f"{sum(bool(one.meaning) for one in ran)} of {len(ran)} probes depart from IEEE 754. {builtins}"

    def __repr__(self) -> str:
        record = self._record
        lines = [record.device, self._headline()]
        for one in record.behaviours:
            if one.meaning:
                lines.append(f"  {one.probe} gives {one.seen}, not {one.ieee}: {one.meaning}")
        errors = ", ".join(f"{one.builtin} {amount(one.max_ulp)}" for one in record.builtins)
        lines.append(f"Worst error in ULP: {errors}")
        if facts := [*record.features, *(f"{name} {value:,}" for name, value in record.limits.items())]:
            lines.append(f"Features and limits: {'; '.join(facts)}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        record, card = self._record, Path(__file__).with_name("card.html")
        groups = {one.group: [row for row in record.behaviours if row.group == one.group] for one in record.behaviours}
        return render_html(card, record=record, groups=groups, headline=self._headline(), amount=amount)


def _read(root: Node) -> Measurements:
    root.others(PROFILE_JSON.key, *(field.name for field in fields(Measurements)))
    return Measurements(
        root["device"].text(),
        tuple(feature.text() for feature in root["features"].items()),
        {name: _whole(limit) for name, limit in root["limits"].entries().items()},
        tuple(read_records(root["behaviours"], Behaviour)),
        tuple(read_records(root["builtins"], BuiltinError)),
    )


def _whole(node: Node) -> int:
    """A driver may give 2**64 - 1 for "no limit", which no float holds."""
    if not node.number().is_integer():
        raise node.error(f"expected a whole number; got {node.number()}.")
    return node.value if isinstance(node.value, int) else int(node.number())


def _answers(record: Measurements) -> Iterator[tuple[tuple[str, str], str]]:
    yield from (((one.group, one.probe), one.seen) for one in record.behaviours)
    yield from ((("Builtins", f"{one.builtin}, worst ULP"), f"{one.max_ulp:,g}") for one in record.builtins)
    yield from ((("Features", feature), "yes") for feature in record.features)
    yield from ((("Limits", name), f"{value:,}") for name, value in record.limits.items())


def probe(device: Any = None) -> DeviceProfile:
    """Measures what a device does: flushing, rounding, rewriting, NaN, loop caps, limits and the builtins' errors."""
    found = find_device(device)
    limits = {name: int(found.limits[name]) for name in _LIMITS if name in found.limits}
    with stage_bar():
        behaviours, errors = behaviours_of(found), []
        if isinstance(found, ShaderDevice) and "subgroup" in found.features:
            limits["subgroup-size"] = found.subgroup_size
        for number, name in enumerate(BUILTINS):
            progress.report("Probing the builtins", number / len(BUILTINS))
            errors.append(builtin_error(found, name))
    return DeviceProfile(
        Measurements(found.description, tuple(sorted(found.features)), limits, behaviours, tuple(errors))
    )
