"""Which tests run when. Compiling shaders takes most of the time, so long tables of cases are shared out.

By default there are no `thorough` tests, and each device takes one case in eight of a long table. With --all-drivers,
`numpy` takes one in three, each other device one in six, and every third `thorough` test runs, as do those marked
`thorough(always=True)`. A `sampled` table runs one case in ten.
Which ones they are follows `SEED`, which changes with each commit.
"""

import os
import subprocess
from collections import Counter
from pathlib import Path

_SHARING = ["mesa26", "mesa22", "swiftshader", "numpy:ftz", "wgpu", "numpy"]
_LONG = 12


def _seed():
    """From the committed files, so that the same files meet the same tests on any branch."""
    tree = subprocess.run(["git", "rev-parse", "HEAD:"], cwd=Path(__file__).parent, capture_output=True).stdout
    return int.from_bytes(tree) % 997


SEED = int(os.environ.get("OPSCOPE_TEST_SEED") or _seed())
# Workers must collect the same tests, even if a commit is made meanwhile.
os.environ["OPSCOPE_TEST_SEED"] = str(SEED)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"The cases were sampled with OPSCOPE_TEST_SEED={SEED}.")


def _table(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    # Long tests without parameters take turns with the others of their file.
    return item.path, getattr(item, "originalname", "") if given else "", given.get("device", given.get("adapter"))


def pytest_collection_modifyitems(config, items):
    is_thorough, sizes, turns = config.getoption("--all-drivers"), Counter(map(_table, items)), Counter()

    def runs(item):
        *_, device = table = _table(item)
        if (thorough := item.get_closest_marker("thorough")) and (not is_thorough or thorough.kwargs.get("always")):
            return is_thorough
        turns[table] += 1
        is_long = device in _SHARING and sizes[table] >= _LONG
        if item.get_closest_marker("sampled"):
            share = 10
        elif is_long or item.get_closest_marker("long") or thorough:
            share = 8 if not is_thorough else 6 if is_long and device != "numpy" else 3
        else:
            return True
        return (turns[table] + SEED + (_SHARING.index(device) if device in _SHARING else 0)) % share == 0

    if not os.environ.get("OPSCOPE_TEST_EVERYTHING"):
        chosen = {item: runs(item) for item in items}
        config.hook.pytest_deselected(items=[item for item in items if not chosen[item]])
        items[:] = filter(chosen.get, items)
