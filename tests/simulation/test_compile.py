import os
import subprocess
import sys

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
