"""The files that carry a case to a runner outside Python, and its outputs back."""

import hashlib
import io
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..devices import HostProgram
from ..errors import OpscopeError, UnsupportedError
from ..files import begins, check_replaceable, write_atomically
from ..ops import Call, Route
from ..ops.op import Spec
from ..readers import arrays
from ..readers.saving import as_json, json_bytes
from ..tensors import Array, Format, format_of

VERSION = 1
_MANIFEST, _VERSION_KEY = "manifest.json", "opscopeExportVersion"
_IS_MANIFEST = begins(rf'\{{\s*"{_VERSION_KEY}"')
_ENCODING = (
    "Tensors are little-endian, with the last axis fastest. Where storedAs is not the dtype, each value travels as "
    "its bits in that unsigned integer; a format under 8 bits fills the low bits of a byte. Write a case's outputs "
    "as entries of its outputFile, or each as its npyFile or as its binFile, which has no header."
)


def _carrier(target: Format) -> Format:
    """The format itself where .npy can name it, else the unsigned integer that holds its bits."""
    return target if target.dtype.type.__module__ == "numpy" else format_of(f"uint{8 * target.size}")


def _checksums(archive: Path | io.BytesIO) -> dict[str, int]:
    """Of the members, since the bytes round them differ between operating systems."""
    if not zipfile.is_zipfile(archive):
        return {}
    with zipfile.ZipFile(archive) as members:
        return {member.filename: member.CRC for member in members.infolist()}


def _described(name: str, spec: Spec) -> dict[str, Any]:
    return {"name": name, "dtype": spec.format.name, "storedAs": _carrier(spec.format).name, "shape": list(spec.shape)}


class Exchange:
    """One case's files."""

    def __init__(self, call: Call) -> None:
        if callable(call.case.op):
            raise UnsupportedError("An outside runner gets only cases of built-in ops.", field="op")
        self.call = call
        names = call.names
        self.inputs = dict(zip(names, call.inputs, strict=True))
        self.specs = {call.op.output_name(i): spec for i, spec in enumerate(call.outputs)}
        listed = [name for name, entry in zip(self.specs, call.case.expected, strict=False) if entry]
        self.outputs = {name: self.specs[name] for name in listed or self.specs}

    def _carried(self) -> dict[str, Array]:
        return {name: np.asarray(x.array.view(_carrier(x.format).dtype), order="C") for name, x in self.inputs.items()}

    @cached_property
    def stem(self) -> str:
        """From the case alone, so that no selection or order moves it, and outputs for other inputs never match."""
        case = self.call.case
        shapes = [(x.format, x.view.shape) for x in self.inputs.values()]
        identity = [case.name, case.op, sorted(case.attrs.items()), case.layout, case.inplace, shapes, [*self.outputs]]
        digest = hashlib.sha256(ascii(as_json(identity)).encode())
        for array in self._carried().values():
            digest.update(array.reshape(-1).data)
        words = re.sub(r"[^a-z0-9]+", "_", (case.name or self.call.op.name).lower())[:60].strip("_")
        return f"{words or 'case'}-{digest.hexdigest()[:12]}"

    def _file(self, suffix: str, output: str = "") -> str:
        return f"{self.stem}.outputs{f'.{output}' if output else ''}{suffix}"

    def export(self, folder: Path) -> dict[str, Any]:
        """Writes the inputs, and returns the case's entry in the manifest."""
        case, call, archive = self.call.case, self.call, io.BytesIO()
        entries: dict[str, Any] = self._carried()
        # On the main thread, a Ctrl-C would land inside zipfile, which loses it or prints a traceback.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(partial(np.savez, archive, **entries)).result()
        path = folder / f"{self.stem}.inputs.npz"
        written = write_atomically(path, archive.getvalue(), lambda old: _checksums(old) == _checksums(archive))
        # A runner that then writes nothing must not pass on what an earlier one wrote.
        for earlier in folder.glob(f"{self.stem}.outputs.*[!~]"):
            earlier.replace(f"{earlier}~")
        return {
            "name": case.name,
            "source": case.file,
            "op": self.call.op.name,
            "attrs": as_json(call.attrs),
            "layout": case.layout,
            "inplace": case.inplace,
            "inputFile": written.name,
            "inputs": [_described(name, spec) for name, spec in zip(self.inputs, call.specs, strict=True)],
            "outputFile": self._file(".npz"),
            "outputs": [
                _described(name, spec) | {"npyFile": self._file(".npy", name), "binFile": self._file(".bin", name)}
                for name, spec in self.outputs.items()
            ],
        }

    def read_outputs(self, folder: Path) -> tuple[Array, ...]:
        """Every output of the op. Those that the case does not compare are zeros."""
        return tuple(
            self._read(folder, name, spec) if name in self.outputs else np.zeros(spec.shape, spec.format.dtype)
            for name, spec in self.specs.items()
        )

    def _read(self, folder: Path, name: str, spec: Spec) -> Array:
        archive, *singles = choices = [self._file(".npz"), self._file(".npy", name), self._file(".bin", name)]
        present = [choice for choice in choices if (folder / choice).exists()]
        if not present:
            raise OpscopeError(
                f"{folder / archive} is missing, and so are {' and '.join(singles)}. "
                "Have the runner write one, or export again if the case has changed."
            )
        path = folder / present[0]
        if len(present) > 1:
            raise OpscopeError(f"{path} and {present[1]} both stand for {name!r}. Delete the older one.")
        try:
            return _as_output(_raw(path, spec) if path.suffix == ".bin" else self._entry(path, name), spec)
        except OSError as problem:
            raise OpscopeError(f"{path}: {problem.strerror}.") from None
        except OpscopeError as problem:
            if problem.field == "path":
                raise
            carrier = _carrier(spec.format)
            wanted = carrier.name if carrier is spec.format else f"the {carrier} bits of {spec.format}"
            cause = "it has a dtype that .npy cannot name" if problem.field == "dtype" else str(problem).rstrip(".")
            raise OpscopeError(f"{path}: {cause}. Write {name!r} as {wanted}, of shape {list(spec.shape)}.") from None

    def _entry(self, path: Path, name: str) -> Array:
        entries = arrays.entries_of(path)
        if path.suffix == ".npy":
            return next(iter(entries.values()))
        by_position = {f"arr_{i}": output for i, output in enumerate(self.outputs)}
        if entries.keys() == by_position.keys():
            entries = {by_position[key]: value for key, value in entries.items()}
        # An input may share an output's name, so a copy of the inputs must not get through.
        if name not in entries or entries.keys() - self.specs.keys():
            raise OpscopeError(f"it holds {list(entries)}, and must hold the outputs {list(self.outputs)} alone")
        return entries[name]


def _raw(path: Path, spec: Spec) -> Array:
    found, needed = path.stat().st_size, spec.size * spec.format.size
    if found != needed:
        raise OpscopeError(f"it has {found:,} bytes, not {needed:,}")
    return np.frombuffer(path.read_bytes(), _carrier(spec.format).dtype.newbyteorder("<")).reshape(spec.shape)


def _as_output(array: Array, spec: Spec) -> Array:
    """Nothing is converted: rounding here would do a part of the runner's work for it."""
    target = spec.format
    if format_of(array) is not _carrier(target) or array.shape != spec.shape:
        raise OpscopeError(f"it holds {format_of(array)} of shape {list(array.shape)}")
    if target.bits < 8 and (stray := array.view(np.uint8) >> target.bits).any():
        raise OpscopeError(f"{np.count_nonzero(stray):,} of its bytes have bits set above the low {target.bits}")
    return array.view(target.dtype)


@dataclass(frozen=True)
class StoredOutputs:
    """A folder of what a runner wrote back. Unlike a Route, it can be sent to another process."""

    folder: Path

    def __post_init__(self) -> None:
        if not self.folder.is_dir():
            raise OpscopeError(
                f"{self.folder} is not a folder. Name the one that the runner wrote to.", field="outputs"
            )

    def route(self, call: Call) -> Route:
        program = HostProgram(lambda *_: Exchange(call).read_outputs(self.folder))
        return Route("outputs", "python", "what a runner wrote back", lambda *_: program)


def check_destination(folder: Path) -> None:
    """Kernel folders have a manifest.json of their own, which must not be replaced."""
    check_replaceable(folder / _MANIFEST, _IS_MANIFEST)


def write_manifest(folder: Path, entries: list[dict[str, Any]]) -> Path:
    document = {_VERSION_KEY: VERSION, "encoding": _ENCODING, "cases": entries}
    return write_atomically(folder / _MANIFEST, json_bytes(document), _IS_MANIFEST)
