import pytest

from tests.analysis.planted import flow_fit


@pytest.fixture(scope="session")
def flow_report(tmp_path_factory):
    """Of a forum with markup in its words and its authors' names."""
    return flow_fit().report(tmp_path_factory.mktemp("report") / "flow.html")
