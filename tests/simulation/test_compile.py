import gc
import os
import subprocess
import sys
from contextlib import suppress
from pkgutil import resolve_name
from uuid import uuid4

import numpy as np
import pytest
from numba.core.errors import TypingError
from numba.core.sigutils import normalize_signature

from marchland.analysis.cli import precompile
from marchland.simulation.kernels.compile import kernel

HEAD = "from marchland.simulation.kernels.compile import kernel\n"


def test_a_cached_kernel_follows_a_change_in_one_that_it_imports(tmp_path):
    outer = (
        HEAD + "from inner import inner\n@kernel\ndef outer():\n    return inner()\nprint(outer())"
    )
    (tmp_path / "outer.py").write_text(outer, encoding="utf-8")
    for version in (1, 2):
        inner = tmp_path / "inner.py"
        inner.write_text(HEAD + f"@kernel\ndef inner():\n    return {version}", encoding="utf-8")
        os.utime(inner, (10**9 + 10 * version,) * 2)
        printed = subprocess.check_output([sys.executable, "-c", "import outer"], cwd=tmp_path)
        assert int(printed) == version


def test_a_kernel_runs_uncached_where_nothing_can_be_written(tmp_path):
    # Permissions do not bind an administrator, but nobody can make a folder where a file is.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    source = (
        HEAD + "@kernel\ndef twice(x):\n    return 2 * x\nprint(twice(2), len(twice.overloads))"
    )
    (tmp_path / "model.py").write_text(source, encoding="utf-8")
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))

    printed = subprocess.check_output(
        [sys.executable, "-c", "import model"], cwd=tmp_path, env=os.environ | homes
    )

    assert printed.split() == [b"4", b"1"]


def test_a_command_says_that_it_is_compiling_only_when_it_is(tmp_path):
    (tmp_path / "scenario.toml").write_text(
        'districts.generate = { type = "grid", rows = 2, columns = 2 }\n'
        'run = { steps = 1, replicates = 1 }\nrules.x.type = "rise"\n',
        encoding="utf-8",
    )
    (tmp_path / "rules.py").write_text(
        "from marchland import district_rule\n@district_rule(x=0.0)\n"
        f"def rise(district, neighbors):\n    return district.x + {uuid4().int % 10**9}\n",
        encoding="utf-8",
    )
    words = [sys.executable, "-m", "marchland", "run", "--rules", "rules.py"]
    runs = [subprocess.run(words, cwd=tmp_path, capture_output=True, check=True) for _ in "12"]
    assert [each.stderr.count(b"Compiling") for each in runs] == [1, 0]


def test_a_cached_kernel_follows_a_change_in_an_inlined_function(tmp_path):
    outer = HEAD + "from inner import inner\n@kernel\ndef outer():\n    return inner()\n"
    (tmp_path / "outer.py").write_text(outer + "print(outer(), inner())", encoding="utf-8")
    for version in (1, 2):
        inner, head = tmp_path / "inner.py", HEAD.replace("import kernel", "import inlined")
        inner.write_text(head + f"@inlined\ndef inner():\n    return {version}", encoding="utf-8")
        os.utime(inner, (10**9 + 10 * version,) * 2)
        printed = subprocess.check_output([sys.executable, "-c", "import outer"], cwd=tmp_path)
        assert printed.split() == [b"%d" % version] * 2


def test_garbage_is_collected_again_after_a_failed_compilation():
    with pytest.raises(TypingError):
        kernel(lambda: object())()
    assert gc.isenabled()


def test_another_process_compiles_a_kernel_that_this_one_then_finds(tmp_path):
    rows = precompile.listed()
    place = [name for name, _ in rows].index("marchland.simulation.kernels.streams:_fill")
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    alone = [sys.executable, "-m", precompile.__name__, str(place), str(len(rows))]
    use = (
        "from marchland.simulation.kernels.streams import Random, _fill, np\n"
        "Random(1, 'rule', 1, np.broadcast_to(np.arange(2), 2), 3).uniform('label')\n"
        "print(len(_fill.stats.cache_hits), len(_fill.stats.cache_misses))"
    )

    subprocess.run(alone, env=env, check=True, capture_output=True)

    assert subprocess.check_output([sys.executable, "-c", use], env=env).split() == [b"1", b"0"]


def test_the_list_for_compiling_ahead_is_mostly_current():
    """If this fails, run benchmarks/first_command.py --record."""

    def fits(name, signature):
        with suppress(ImportError, AttributeError):
            return resolve_name(name).__code__.co_argcount == len(normalize_signature(signature)[0])
        return False

    assert np.mean([fits(*row) for row in precompile.listed()]) > 0.6
