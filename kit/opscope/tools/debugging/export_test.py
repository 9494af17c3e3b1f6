"""`opscope.export_test`: a Result as a pytest file that runs by itself."""

import os
import re
import secrets
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...devices import Tensor, find_device
from ...errors import OpscopeError, printable
from ...files import DIGEST, IsOwn, begins, check_replaceable, write_atomically
from ...ops.graph.expression import Expression
from ...ops.run import Run
from ...ops.user_functions.kernel import Function
from ...ops.user_shaders import Shader
from ...ops.user_shaders.kernel import arguments_of
from ...ops.user_shaders.preprocess import preprocess
from ...readers.saving import saved_bytes
from ...runner.result import Result
from ...tensors import Case, Fixture, format_of
from ...tensors.layouts import stored_in
from .frozen_function import Definitions
from .python_literals import LONGEST_LITERAL, input_source, literal, option_sources

_HEADING = '"""A regression test, written by opscope.export_test."""'
_RUN_TEST = """
import pathlib, runpy, sys, tempfile
test = runpy.run_path(sys.argv[1])[sys.argv[2]]
with tempfile.TemporaryDirectory() as folder:
    test(*[pathlib.Path(folder)][: test.__code__.co_argcount])
"""


def _call(head: str, arguments: list[str], indent: str = "") -> str:
    return "\n".join([f"{head}(", *(f"{indent}    {argument}," for argument in arguments), f"{indent})"])


def _text_block(text: str) -> str:
    """Readable where that is safe, so that the shader can be fixed in the file."""
    is_plain = all(c.isprintable() or c in "\n\t" for c in text) and not text.endswith('"')
    return '"""\\\n' + text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"') + '"""' if is_plain else repr(text)


def _near(path: Path, folder: Path) -> str:
    """A path as seen from the test file, so that the two can move together."""
    try:
        return f"HERE / {Path(os.path.relpath(path, folder)).as_posix()!r}"
    except ValueError:  # It is on another drive.
        return f"Path({str(path)!r})"


def _bound(value: Any, arrays: list[Any]) -> str:
    if (index := next((i for i, array in enumerate(arrays) if value is array), None)) is not None:
        return repr(f"input{index}")
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{str(key)!r}: {_bound(item, arrays)}' for key, item in value.items())}}}"
    if not isinstance(value, np.ndarray | np.void):
        return literal(value)
    if value.dtype.names:
        return literal(value.tobytes())
    if value.size > LONGEST_LITERAL and not any(value.tobytes()):
        return f"np.zeros({value.size}, 'u{value.itemsize}')"
    return f"np.asarray({input_source(np.asarray(value))})"


def _used_defines(source: str | Path, defines: Mapping[str, Any]) -> dict[str, Any]:
    """Without the text that the shader never uses. Numbers stay, since the fix may be to use one."""

    def is_idle(name: str) -> bool:
        with suppress(OpscopeError):
            others = {key: value for key, value in defines.items() if key != name}
            return preprocess(source, "", others).code == preprocess(source, "", defines).code
        return False

    return {name: value for name, value in defines.items() if not (isinstance(value, str) and is_idle(name))}


def _frozen_shader(shader: Shader, run: Run, folder: Path) -> list[str]:
    """Each function of the inputs is replaced by what it gave for this case."""
    assert run.plan
    recipe, call = shader.recipe, run.call
    arrays, texts, statements = arguments_of(recipe, call), dict[str, str](), []
    for number, (dispatch, step) in enumerate(zip(recipe.dispatches, run.plan.passes, strict=True)):
        fixed = dispatch.settled(call, arrays)
        fixed = replace(fixed, defines=_used_defines(fixed.source, fixed.defines))
        if isinstance(fixed.source, Path):
            source = _near(fixed.source, folder)
        else:
            includes = re.search(r"^\s*#\s*include", fixed.source, re.MULTILINE)
            text = preprocess(fixed.source, recipe.name, fixed.defines).code if includes else fixed.source
            source = texts.setdefault(text, f"SOURCE_{len(texts) + 1}" if texts else "SOURCE")
        arguments = [source, f"workgroups={step.workgroups}"] + ([f"entry={step.entry!r}"] if fixed.entry else [])
        arguments += [
            f"{name}={_bound(given, arrays)}"
            for name in ("bind", "defines", "constants")
            if (given := getattr(fixed, name))
        ]
        if not number:
            defaults = {"initial": None, "inplace": False, "strided": False, "timeout": 10, "name": "shader"}
            arguments += [
                f"{k}={literal(v)}" for k, default in defaults.items() if (v := getattr(recipe, k)) != default
            ]
        elif not fixed.defines and recipe.dispatches[number - 1].defines:
            arguments.append("defines={}")
        statements.append(_call(f"KERNEL = {'KERNEL.then' if number else 'opscope.wgsl'}", arguments))
    return [*(f"{name} = {_text_block(text)}" for text, name in texts.items()), *statements]


def _input(x: Any, tensor: Tensor, laid_out: bool) -> str:
    """An array that is not contiguous is rebuilt with its strides, since the bug may lie in them."""
    if laid_out or isinstance(x, Fixture) or x.flags.c_contiguous:
        return input_source(x)
    size, view = format_of(x).size, tensor.view
    storage = f"np.asarray({input_source(stored_in(view, tensor.array))})"
    strides = tuple(stride * size for stride in view.strides)
    return f"np.lib.stride_tricks.as_strided({storage}[{view.offset}:], {view.shape}, {strides})"


def _spelt_case(case: Case, run: Run, definitions: Definitions) -> list[str]:
    """As arguments of `run`."""
    op = definitions.add(case.op, "reference") if callable(case.op) else repr(case.op)
    inputs = [_input(x, tensor, bool(case.layout)) for x, tensor in zip(case.inputs, run.call.inputs, strict=True)]
    if case.library:
        op, inputs = f"opscope.Case({op}, [{', '.join(inputs)}], library={case.library!r})", []
    return [op, *inputs, *option_sources(case)]


def export_test(result: Result, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Writes a pytest file that runs the result's case by the same kernel, and passes once that is accurate.

    A shader from a file, or a function from a module, is referred to, so fixing it there fixes the test.
    Any other kernel is copied in. A shader's workgroups and bindings are frozen as they were for this case.
    It prints what it copied. `overwrite` replaces only an earlier exported test.
    """
    if not isinstance(result, Result) or (run := result.run) is None:
        raise OpscopeError("export_test takes a Result of opscope.run, hunt or shrink.")
    path, case, route = Path(path), run.call.case, run.route
    if path.suffix != ".py":
        raise OpscopeError(f"{path}: a test's name ends in .py, and pytest finds it if it starts with test_.")
    if path.exists() and not overwrite:
        raise OpscopeError(
            f"{path} exists, and may have your edits in it. Choose another name, or pass overwrite=True."
        )
    folder, definitions = path.absolute().parent, Definitions({"opscope", "KERNEL", "HERE", "CASE", "np"})
    stored, loading, copied = (
        [],
        [],
        ["the inputs", *(f"the keyword {name}" for name in case.attrs if callable(case.op))],
    )
    if any(case.expected) or isinstance(case.op, Expression):
        # Only the format of saved cases can state outputs and expressions.
        text = saved_bytes([replace(case, tolerance=None, notes=(), extras={})], path).decode()
        stored, arguments = [f"CASE = {_text_block(text)}"], ["opscope.load(path)[0]"]
        loading = ['    path = tmp_path / "case.json"', '    path.write_text(CASE, encoding="utf-8")']
        copied += ["the stored outputs" if any(case.expected) else "the expression"]
    else:
        arguments = _spelt_case(case, run, definitions)
    arguments.append("route=KERNEL")
    if isinstance(route, Shader):
        kernel = _frozen_shader(route, run, folder)
        copied += ["the shader's options", *(["its source"] if kernel[0].startswith("SOURCE") else [])]
    elif isinstance(route, Function):
        kernel = [f"KERNEL = {definitions.add(route.kernel, 'kernel')}"]
    elif route.own or route.backend == "python":
        raise OpscopeError(f"The route {route.name!r} exists only here. Pass its source to opscope.wgsl, and run that.")
    else:
        kernel = [f"KERNEL = {route.name!r}"]
    if route.backend in ("numpy", "torch"):
        arguments.append(f"device={run.device.name!r}")
    elif route.backend == "wgpu":
        # A number would mean another adapter on another machine.
        is_named = run.device.name.startswith("wgpu:") and run.device is not find_device()
        arguments.append(f"device={f'wgpu:{run.device.description}' if is_named else 'wgpu'!r}")
    if result.tolerance is not None:
        arguments.append(f"tolerance={literal(result.tolerance)}")

    name = re.sub(
        r"\W+", "_", f"{run.call.op.name}_{result.causes[0].cause if result.causes else 'passes'}", flags=re.A
    )
    seen = [f"    # {ascii(finding.summary)[1:-1]}" for finding in result.causes[:1]]
    head = f"def test_{name}({'tmp_path' if loading else ''}):"
    test = [head, *seen, *loading, _call("    result = opscope.run", arguments, "    ")]
    body = [*definitions.blocks.values(), *stored, *kernel, "\n".join([*test, "    assert result.passed, result"])]
    source, is_own = _file(definitions, body, folder).encode(), begins(re.escape(_HEADING))
    check_replaceable(path, is_own, definitions.files)
    if not result.passed and (
        definitions.imports or definitions.blocks
    ):  # Only Python has state that the file may lack.
        _check_fails(source, f"test_{name}", folder, is_own)
    write_atomically(path, source, is_own, definitions.files)
    lines = [f"Wrote {path}, with a copy of:", *(f"  {item:.100}" for item in (*copied, *definitions.copied))]
    print("\n".join(map(printable, lines)))
    return path


def _check_fails(source: bytes, test: str, folder: Path, is_own: IsOwn) -> None:
    """The failure may rest on something that a file cannot hold, so the test is tried in a new process."""
    trial = write_atomically(folder / f".opscope-{secrets.token_hex(8)}.py", source, is_own)
    try:
        ended = subprocess.run([sys.executable, "-c", _RUN_TEST, trial, test], capture_output=True, check=False)
    finally:
        trial.unlink()
    if not ended.returncode:
        raise OpscopeError(
            "The test would pass, although the result failed, so nothing was written. The failure rests on something "
            "outside the kernel's text, such as a global that has changed since the run, a module's setting or "
            "autocast. Set that inside the kernel, run it again, and export the new result."
        )


def _file(definitions: Definitions, body: list[str], folder: Path) -> str:
    text = "\n\n\n".join(body)
    searched = [f"sys.path.insert(0, str({_near(root, folder)}))" for root in definitions.folders]
    has_paths = bool(searched) or bool(re.search(r"HERE / |Path\(", text))
    needed = {"import sys": searched, "from pathlib import Path": has_paths, "import numpy as np": "np." in text}
    imports = [*filter(needed.get, needed), "import opscope"]
    paths = "\n".join(["HERE = Path(__file__).parent", *searched]) if has_paths else ""
    own = "\n".join(line for line in dict.fromkeys(definitions.imports) if line not in imports)
    return "\n\n".join(filter(None, [f"{_HEADING}\n# {DIGEST}", "\n".join(imports), paths, own, text])) + "\n"
