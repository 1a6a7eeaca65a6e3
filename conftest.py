import pytest

# These scripts run only under the releases that they record.
collect_ignore_glob = ["tests/compatibility/*/record_*.py", "tests/compatibility/recording_tools.py"]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if a missing program skips a test")


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and session.config.getoption("--no-skips"):
        print("\nSkipped:", *sorted({report.longrepr[2] for report in skipped}), sep="\n  ")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
