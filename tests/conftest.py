"""Keep the tests' checkpoints and compiled code out of the user's home directory."""

import os

import pytest


def pytest_configure(config):
    """Compiled code goes to pytest's cache. Collecting the tests imports the kernel, so this must come first."""
    os.environ.setdefault("PSPACE_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "kernels"))


@pytest.fixture(scope="session", autouse=True)
def _session_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("PSPACE_STATE_DIR", "XDG_CACHE_HOME", "MPLCONFIGDIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
        yield


@pytest.fixture(autouse=True)
def state_folder(_session_folders, tmp_path_factory, monkeypatch):
    """Where this test's automatic checkpoints go. It exists only once there is one."""
    folder = tmp_path_factory.getbasetemp() / f"state-{os.urandom(6).hex()}"
    monkeypatch.setenv("PSPACE_STATE_DIR", str(folder))
    return folder
