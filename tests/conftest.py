"""Keep the tests' checkpoints and compiled code out of the user's home directory."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def _session_folders(request, tmp_path_factory):
    """Compiled code goes to pytest's own cache, so that only the first session pays for it."""
    cache = getattr(request.config, "cache", None)
    with pytest.MonkeyPatch.context() as patch:
        if not os.environ.get("PSPACE_CACHE_DIR"):
            patch.setenv(
                "PSPACE_CACHE_DIR", str(cache.mkdir("kernels") if cache else tmp_path_factory.mktemp("kernels"))
            )
        for name in ("PSPACE_STATE_DIR", "XDG_CACHE_HOME", "MPLCONFIGDIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
        yield


@pytest.fixture(autouse=True)
def state_folder(_session_folders, tmp_path_factory, monkeypatch):
    """Where this test's automatic checkpoints go. It exists only once there is one."""
    folder = tmp_path_factory.getbasetemp() / f"state-{os.urandom(6).hex()}"
    monkeypatch.setenv("PSPACE_STATE_DIR", str(folder))
    return folder
