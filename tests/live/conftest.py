import pytest

from tests.live.loop import policy_in


@pytest.fixture(scope="session")
def policy(tmp_path_factory):
    return policy_in(tmp_path_factory.mktemp("policy"))
