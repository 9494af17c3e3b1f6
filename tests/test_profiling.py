"""The profiler. No test asserts on a measured time: the statistics get made-up samples."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

import opscope
from opscope import fixture, progress
from opscope.devices import NUMPY, isolation
from opscope.devices.resident import Resident
from opscope.ops import OPS
from opscope.ops.calls import make_call
from opscope.ops.choice import eligible_routes
from opscope.runner import dimensions
from opscope.runner.request import make_case
from opscope.tools.profiling import axes, ceiling, timing
from opscope.tools.profiling.axes import SweepAxis
from opscope.tools.profiling.ranking import pareto_front, relative_times
from opscope.tools.profiling.sweeps import cells_of
from opscope.tools.profiling.timing import Timing, is_tie, time_routes
from opscope_widgets import Explorer, RouteProfiler
from support import error_of

X = fixture("normal", (8, 16))
NEGATE = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(SIZE)
fn main(@builtin(global_invocation_id) id: vec3u) { if (id.x < arrayLength(&y)) { y[id.x] = -x[id.x]; } }"""


@pytest.fixture(autouse=True)
def small_measurements(monkeypatch):
    for module, name, value in (
        *((ceiling, "_COPY_BYTES", 1 << 16), (ceiling, "_MATRIX", 32), (ceiling, "_STEPS", 1)),
        *((timing, "_MOST_ROUNDS", 6), (axes, "MOST_ELEMENTS", 256), (dimensions, "MOST_ELEMENTS", 256)),
    ):
        monkeypatch.setattr(module, name, value)
    yield
    ceiling.ceiling_of.cache_clear()


def call_of(op, *inputs, **attrs):
    return make_call(*make_case(op, inputs, **attrs))


def around(median, noise=0.01, name=""):
    return Timing(name, tuple(median * np.linspace(1 - noise, 1 + noise, 9)))


@pytest.mark.parametrize(("count", "ranks"), [(6, (1, 6)), (9, (2, 8)), (20, (6, 15)), (100, (40, 61))])
def test_the_spread_is_the_sign_test_interval_of_the_tables(count, ranks):
    assert Timing("", tuple(range(count, 0, -1))).interval == ranks


def test_ties_follow_the_noise():
    assert not is_tie(around(1), around(1.2))
    assert is_tie(around(1, 0.2), around(1.2, 0.2))
    assert is_tie(around(1, 0), around(1.02, 0))
    assert is_tie(Timing("", (1.0,)), Timing("", (1.5,))) and not is_tie(Timing("", (1.0,)), Timing("", (3.0,)))
    assert not is_tie(Timing("", (*around(1).samples, 50.0)), around(1.2))


def test_the_front_respects_ties_and_leaves_out_wrong_routes():
    timings = [around(t) for t in (0.1, 1, 1.01, 2, 3, 4)]
    verdicts = ["wrong", *["accurate"] * 5]
    assert pareto_front(timings, [0, 9, 8, 8, 1, 1], verdicts) == [False, False, True, False, True, False]
    rows = relative_times(timings, verdicts)
    assert [row["fastest"] for row in rows].index(True) == 1
    assert [row["tie"] for row in rows] == [False, True, True, False, False, False]


@given(st.lists(st.tuples(st.floats(1, 3), st.floats(0, 0.5), st.integers(0, 4)), min_size=1, max_size=8))
def test_some_most_accurate_route_is_always_on_the_front(routes):
    timings, errors = [around(median, noise) for median, noise, _ in routes], [error for *_, error in routes]
    front = pareto_front(timings, errors, ["accurate"] * len(routes))
    assert min(error for error, is_on in zip(errors, front, strict=True) if is_on) == min(errors)
    assert all(is_tie(a, b) == is_tie(b, a) for a in timings for b in timings)


def test_rounds_rotate_and_a_slow_route_gets_fewer(monkeypatch):
    clock, order, costs = [0.0], [], [0.01, 0.01, 2.0]

    class Bench:
        def time_run(self, index):
            order.append(index)
            clock[0] += costs[index]
            return costs[index], None

    monkeypatch.setattr(timing, "_MOST_ROUNDS", 200)
    monkeypatch.setattr(timing, "time", type("Clock", (), {"perf_counter": lambda: clock[0]}))
    run_times = timing._rounds(Bench(), 3, 3.0)
    assert order[:6] == [0, 1, 2, 1, 2, 0]
    assert len(run_times[2]) == 2 and len(run_times[0]) == len(run_times[1]) >= 5


def test_a_profile_has_every_eligible_sound_route_and_agrees_with_run(device):
    options = {"device": device, "dtype": "float32"}
    profile = opscope.profile("neg", X, seconds=0, **options)
    table, offered = profile.table.set_index("route"), opscope.list_routes("neg", X, **options)
    assert set(table.index) == set(offered[offered.eligible & ~offered.pitfall].route)
    assert list(table.index[table.chosen]) == [opscope.run("neg", X, **options).route]
    assert table.fastest.sum() == 1 and table.seconds.is_monotonic_increasing
    assert ((table.low <= table.seconds) & (table.seconds <= table.high)).all()
    assert np.allclose(table.gb_per_s * table.seconds * 1e9, 2 * 128 * 4)
    assert set(table.clock) == {"device" if getattr(device, "tick", None) else "wall"}
    assert table.passes.notna().all() == (device.backend == "wgpu")


def test_added_routes_are_judged_and_their_names_stay_text():
    def spoils(x):
        x[...] = 0
        return x

    spoils.__name__ = "<b>$\\bad$"
    x = np.asarray(fixture("normal", (4, 8), mean=200))
    profile = opscope.profile("softmax", x, device="numpy", route=["naive", spoils, spoils], seconds=0)
    table = profile.table.set_index("route")
    added = ["naive", spoils.__name__, f"{spoils.__name__} (2)"]
    assert set(table.verdict[added]) == {"wrong"} and not table.fastest[added].any() and table.pitfall["naive"]
    for route in table.index.difference(added):
        assert table.max_ulp[route] == opscope.run("softmax", x, device="numpy", route=route).max_ulp
    assert math.isnan(table.share[spoils.__name__])
    assert "<b>" not in profile._repr_mimebundle_()["text/html"]


def test_work_counts_what_the_op_must_do():
    assert ceiling.Work.of(call_of("matmul", X, fixture("normal", (16, 4)))) == ceiling.Work(4 * 224, 2 * 8 * 16 * 4)
    assert ceiling.Work.of(call_of("reduce_sum", X, axes=[1])) == ceiling.Work(4 * 136, 128)
    assert ceiling.Work.of(call_of("transpose", X)).operations == 0


def test_with_a_users_shader_nothing_is_timed_in_this_process(best_adapter, monkeypatch):
    call, mine = call_of("neg", X), opscope.wgsl(NEGATE, defines={"SIZE": 64})
    routes = [eligible_routes(call, best_adapter)[0], mine, np.negative]
    monkeypatch.setattr(Resident, "submit", None)
    timings = time_routes(call, best_adapter, routes, seconds=0)
    assert [(one.route, len(one.samples)) for one in timings[1:]] == [("shader", 5), ("negative", 5)]
    assert timings[2].clock == "wall"

    def cancel(stage, _):
        if stage == "Timing":
            raise KeyboardInterrupt

    with progress.watching(cancel), pytest.raises(KeyboardInterrupt):
        time_routes(call, best_adapter, routes)
    assert len(isolation._workers) == 1


@pytest.mark.thorough
def test_a_shader_that_never_ends_is_stopped(best_adapter):
    if best_adapter.loop_cap:
        pytest.skip("this driver ends loops itself")
    source = NEGATE.replace("y[id.x] = -x[id.x];", "while (x[0] < 1e9) { y[id.x] += 1; }")
    endless = opscope.wgsl(source, defines={"SIZE": 64}, timeout=1)
    assert "did not finish within 1 s" in error_of(opscope.profile, "neg", X, device=best_adapter, route=endless)


def test_routes_that_do_not_fit_together_are_resident_one_at_a_time(best_adapter, monkeypatch):
    call, live, most = call_of("neg", X), set(), []
    upload, close = Resident.upload, Resident.close
    monkeypatch.setattr(Resident, "upload", lambda self: (live.add(self), most.append(len(live)), upload(self)))
    monkeypatch.setattr(Resident, "close", lambda self: (live.discard(self), close(self)))
    routes = eligible_routes(call, best_adapter)[:2]
    for limit, expected in ((1 << 30, 2), (1500, 1)):
        monkeypatch.setattr(timing, "RESIDENT_BYTES", limit)
        most.clear()
        time_routes(call, best_adapter, routes, seconds=0)
        assert max(most) == expected and not live


def test_a_plan_with_atomics_never_runs_twice_on_the_same_buffers(best_adapter, monkeypatch):
    call, ran, run = call_of(OPS["scatter_elements"].samples[0]), [], Resident.run

    def once(self, tick):
        assert self not in ran
        ran.append(self)
        return run(self, tick)

    monkeypatch.setattr(Resident, "run", once)
    time_routes(call, best_adapter, ["auto"], seconds=0)
    assert len(ran) == 6


def test_a_sweep_changes_tied_axes_together():
    seen = set()

    def mine(a, b):
        seen.add((a.shape, b.shape, a.dtype.name))
        return a.astype(float) @ b.astype(float)

    over = {"b.shape[0]": [5, 4], "dtype": ["float32", np.float16]}
    swept = opscope.sweep("matmul", np.ones((2, 3)), np.ones((3, 3)), over=over, device="numpy", route=mine, seconds=0)
    assert seen == {((2, k), (k, 3), dtype) for k in (4, 5) for dtype in ("float32", "float16")}
    points = swept.table.groupby(["a.shape[1]", "dtype"])
    assert list(points.chosen.sum()) == list(points.fastest.sum()) == [1] * 4
    assert swept._repr_mimebundle_()["image/png"]


def test_a_sweep_over_workgroup_sizes_catches_a_size_that_is_wrong(best_adapter):
    def mine(size):
        return opscope.wgsl(NEGATE, defines={"SIZE": size}, workgroups=(2,), name="mine")

    swept = opscope.sweep("neg", X, over={"workgroup": [32, 64]}, device=best_adapter, route=mine, seconds=0)
    table, sized = (
        swept.table,
        [route.name for route in eligible_routes(call_of("neg", X), best_adapter) if route.variant],
    )
    assert set(table.route) == {"mine", *sized}
    assert list(table[table.route == "mine"].verdict) == ["wrong", "accurate"]
    assert swept._repr_mimebundle_()["image/png"]
    assert "function from the size" in error_of(opscope.sweep, "neg", X, over={"workgroup": [32]}, route=mine(32))


def test_the_map_marks_cliffs_and_counts_no_tie_as_a_loss():
    def point(size, chosen, times, workgroups=1):
        ranked = relative_times([around(t) for t in times], [None, None])
        about = {"n": size, "elements": size, "width": size, "workgroups": workgroups}
        return [about | {"route": name, "chosen": name == chosen} | row for name, row in zip("ab", ranked, strict=True)]

    rows = [*point(8190, "a", (1.01, 1)), *point(8192, "a", (2, 1)), *point(9000, "b", (2, 1), 65_536)]
    cells = cells_of([SweepAxis("n", (8190, 8192, 9000))], rows)
    assert [(cell["fastest"], cell["loss"]) for cell in cells] == [("a", None), ("b", 2), ("b", None)]
    kinds = [[kind for _, kind, _ in cell["cliffs"]] for cell in cells]
    assert kinds == [["width"], ["elements"], ["workgroups", "route"]]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"over": [1, 2]}, "over maps one or two"),
        ({"over": {2: [4]}}, "shape[1], dtype, workgroup"),
        ({"over": {1: [4], -1: [8]}}, "Both keys"),
        ({"over": {0: [0]}}, "above 0"),
        ({"over": {0: []}}, "needs a list"),
        ({"over": {0: [4, 1 << 40]}}, "past the limit"),
        ({"over": {"workgroup": [64]}}, "has no workgroups"),
        ({"over": {"dtype": ["int32"]}}, "Nothing in this sweep can run"),
        ({"over": {0: [4]}, "route": "nonesuch"}, "Unknown softmax route"),
        ({"seconds": "1"}, "seconds is"),
    ],
)
def test_a_bad_sweep_says_why(options, complaint):
    assert complaint in error_of(opscope.sweep, "softmax", X, device=NUMPY, **options)


@pytest.mark.thorough
def test_the_speed_tab_measures_only_when_opened_or_asked():
    explorer = Explorer(opscope.Case("softmax", [X]), device="numpy", route="naive", background=False)
    assert explorer.profile is None
    explorer.tab = "speed"
    first = explorer.profile
    assert "naive" in set(first.table.route)
    explorer.route, explorer.tab = "auto", "why"
    explorer.tab = "speed"
    assert explorer.profile is first
    explorer.shape = "4x8"
    assert explorer.profile is None and explorer._speed["stale"]
    explorer._message(None, {"do": "map"}, None)
    assert explorer.error is None and not explorer._speed["stale"] and explorer._speed["map"]["tips"]
    json.dumps(explorer._speed, allow_nan=False)


def test_the_route_profiler_shows_a_profile_as_it_is_and_carries_its_picture():
    profile = opscope.profile(np.tanh, X, route=np.tanh, seconds=0)
    widget = RouteProfiler(profile, background=False)
    assert widget.profile is profile and widget.error is None
    assert widget._repr_mimebundle_()[0]["image/png"] == profile._repr_mimebundle_()["image/png"]
    added = RouteProfiler(opscope.Case("neg", [X]), device="numpy", routes=[np.negative], background=False)
    assert "negative" in set(added.profile.table.route)
