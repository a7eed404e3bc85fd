import pytest

import echofold


@pytest.fixture(autouse=True, scope="session")
def compiled():
    """Once, so that no command under test has to announce the compiler."""
    echofold.Canceller(16000)
