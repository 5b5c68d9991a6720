import os
import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and would hand that on to the commands that tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Where every tool must be present, a skip for want of one is a failure."""
    report = yield
    if report.skipped and os.environ.get("ASSAY_REQUIRE_TOOLS") and "install it with" in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def code_cache(tmp_path_factory, monkeypatch):
    """Each test in this process compiles its own code. Matchers and proofs stay in the user's cache."""
    folder = tmp_path_factory.getbasetemp() / "code" / os.urandom(8).hex()
    monkeypatch.setattr("assay.runtime.tiering.user_folder", lambda _: folder)
    return folder
