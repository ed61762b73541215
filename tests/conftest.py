import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from marchland.analysis.cli.main import cli
from marchland.scenarios import registry

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def require():
    """Skip a test whose need is not met, except in CI, where that is a failure."""

    def check(found, reason):
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        return found

    return check


@pytest.fixture(scope="session")
def shared(require):
    folder = Path(__file__).resolve().parents[2] / "shared"
    require((folder / "data").is_dir(), "needs the real data in ../shared")
    return folder


@pytest.fixture(autouse=True)
def _forget_registered_rules():
    yield
    registry.OWN_RULES.clear()
    registry.OWN_COUPLINGS.clear()


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run `marchland ...` in a scratch folder. An error with a traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(cli, [str(w) for w in words], catch_exceptions=False)


@pytest.fixture(scope="session", autouse=True)
def _keep_out_of_the_home_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("jax")))
        yield
