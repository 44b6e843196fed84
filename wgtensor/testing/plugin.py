"""A pytest plugin for projects that use wgtensor. It opens no device unless asked for one."""

import gc
from collections.abc import Generator, Iterator

import pytest

from wgtensor import memory
from wgtensor.errors import NoAdapterError
from wgtensor.gpu import device

_FAILED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    explanation = "stop unless the description of wgtensor's adapter contains this text"
    parser.getgroup("wgtensor").addoption(
        "--require-adapter", action="append", default=[], metavar="TEXT", help=explanation
    )
    parser.addini("require_adapter", explanation, type="linelist")


def _required(config: pytest.Config) -> list[str]:
    return [*config.getoption("require_adapter"), *config.getini("require_adapter")]


def pytest_sessionstart(session: pytest.Session) -> None:
    required = _required(session.config)
    if not required:
        return
    try:
        adapter = str(device.adapter_info())
    except NoAdapterError as missing:
        raise pytest.UsageError(f"--require-adapter: {missing}") from missing
    for text in required:
        if text.lower() not in adapter.lower():
            raise pytest.UsageError(f"--require-adapter: wanted {text!r}, but got {adapter}")


def pytest_report_header(config: pytest.Config) -> list[str]:
    return [f"wgtensor adapter: {device.adapter_info()}"] if _required(config) else []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if not report.passed:
        item.stash[_FAILED] = True
    return report


def _settled_bytes() -> int:
    """The device memory that tensors hold. Raises this thread's pending index error."""
    if not device.is_open():
        return 0
    gc.collect()
    device.synchronize()
    return memory.stats().active_bytes


@pytest.fixture
def wgtensor_leak_check(request: pytest.FixtureRequest) -> Iterator[None]:
    """Fail a test that leaves device memory in use, or an index error that nothing raised."""
    __tracebackhide__ = True
    fixture_values = request.node.funcargs
    earlier = set(fixture_values)
    before = _settled_bytes()
    yield
    # Fixtures set up after this one are torn down by now, but pytest still holds their values.
    fixture_values.update(dict.fromkeys(fixture_values.keys() - earlier))
    leaked = _settled_bytes() - before
    # A failed test's traceback keeps its tensors alive.
    if leaked > 0 and not request.node.stash.get(_FAILED, False):
        pytest.fail(f"the test left {leaked} bytes of device memory in use", pytrace=False)
