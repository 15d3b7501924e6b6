"""The timeout of search's batches."""

import pytest

from fuzzgen.executor.timeout import MIN_SECONDS, AdaptiveTimeout

USAGE_ERRORS = [0.002] * 16  # seconds


@pytest.fixture
def timeout():
    """For a task with a limit of 5 s, after a batch of quick usage errors."""
    timeout = AdaptiveTimeout(5)
    timeout.record_batch(USAGE_ERRORS, timeout.seconds)
    return timeout


def test_it_starts_at_half_of_the_tasks_limit():
    assert AdaptiveTimeout(5).seconds == 2.5


@pytest.mark.parametrize(("median", "expected"), [(0.002, MIN_SECONDS), (0.05, 0.3), (2, 5)])
def test_it_follows_the_median_within_its_bounds(median, expected):
    timeout = AdaptiveTimeout(5)
    timeout.record_batch([0.001, median, 2.5], timeout.seconds)
    assert timeout.seconds == pytest.approx(expected)


def test_a_valid_slow_case_raises_it_however_many_usage_errors_follow(timeout):
    assert timeout.seconds < 0.4
    assert timeout.record_timeout()
    timeout.record_finished(0.4)
    for _ in range(100):
        timeout.record_batch(USAGE_ERRORS, timeout.seconds)
    assert timeout.seconds > 0.4


def test_a_batch_of_hangs_does_not_raise_it(timeout):
    timeout.record_batch([MIN_SECONDS] * 16, timeout.seconds)
    assert timeout.seconds == MIN_SECONDS


def test_ever_fewer_timeouts_are_retried(timeout):
    assert [number for number in range(1, 40) if timeout.record_timeout()] == [1, 2, 4, 8, 16, 32]


def test_hangs_bring_a_raised_timeout_down_again(timeout):
    timeout.record_finished(0.4)
    for _ in range(10):
        timeout.record_timeout()
    assert timeout.seconds == MIN_SECONDS


def test_a_scale_multiplies_it():
    timeout = AdaptiveTimeout(5, scale=10)
    timeout.record_batch(USAGE_ERRORS, timeout.seconds)
    assert timeout.seconds == 10 * MIN_SECONDS
