import os
import signal

import pytest

from echofold import EchofoldError
from echofold.jobs import runner


def square_or_die(number):
    if number == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return 1 / (number - 5) and number**2


def test_a_killed_process_costs_only_its_own_item():
    outcomes = sorted(
        runner.run(square_or_die, range(9), jobs=2), key=lambda outcome: outcome.index
    )
    assert [outcome.value for outcome in outcomes] == [0, 1, 4, None, 16, None, 36, 49, 64]
    assert "worker failed" in outcomes[3].error and "ZeroDivisionError" in outcomes[5].error


@pytest.mark.parametrize("jobs", [1, 2])
def test_results_keep_their_order_and_raise_a_failure(jobs):
    assert runner.results(square_or_die, [7, 1, 4], jobs=jobs) == [49, 1, 16]
    with pytest.raises(EchofoldError, match="ZeroDivisionError"):
        runner.results(square_or_die, [4, 5], jobs=jobs)
