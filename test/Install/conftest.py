from collections.abc import Iterator
from pathlib import Path

import pytest

pytest_plugins = ["environments"]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--build", type=Path, help="a finished build of this checkout")
    parser.addoption("--backends", default="", help="its optional components, with commas")
    parser.addoption("--mpirun", default="", help="the launcher, up to the number of ranks")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "kit: needs the GPU kit's packages, which are large")


def pytest_itemcollected(item: pytest.Function) -> None:
    if "with_torch" in item.fixturenames:
        item.add_marker("kit")


@pytest.fixture(scope="session")
def build(pytestconfig: pytest.Config) -> Path:
    return Path(pytestconfig.invocation_params.dir, pytestconfig.getoption("build"))


@pytest.fixture(scope="session")
def backends(pytestconfig: pytest.Config) -> set[str]:
    return set(filter(None, pytestconfig.getoption("backends").split(",")))


@pytest.fixture(scope="session")
def mpirun(pytestconfig: pytest.Config) -> list[str]:
    return list(pytestconfig.getoption("mpirun").split())


@pytest.fixture(scope="module")
def outside_the_checkout(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("home"))
        for name in ("CC", "CXX", "CUDA_HOME", "LD_LIBRARY_PATH", "PYTHONPATH"):
            patch.delenv(name, raising=False)
        yield
