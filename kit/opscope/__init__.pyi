"""The public names. `__init__.py` loads each on first use."""

from . import expr as expr
from .errors import OpscopeError as OpscopeError
from .ops.user_shaders import wgsl as wgsl
from .readers import load as load, save as save
from .runner.batch import check as check
from .runner.catalogue import list_devices as list_devices, list_ops as list_ops, list_routes as list_routes
from .runner.result import Result as Result
from .runner.run import assert_close as assert_close, compare as compare, run as run
from .tensors import Case as Case, Tolerance as Tolerance, fixture as fixture
from .tools.debugging.export_test import export_test as export_test
from .tools.debugging.hunt import hunt as hunt
from .tools.debugging.shrink import shrink as shrink
from .tools.exhaustive.sweep import exhaust as exhaust
from .tools.gradients.check import gradcheck as gradcheck
from .tools.locating.search import locate as locate
from .tools.portability import DeviceProfile as DeviceProfile, compare_devices as compare_devices, probe as probe
from .tools.profiling import profile as profile, sweep as sweep, tune as tune
from .tools.reports import Report as Report, report as report
from .tools.sum_order.reveal import reveal_sum as reveal_sum
from .tools.tracing.trace import trace as trace
