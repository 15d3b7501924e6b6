"""The pool that lends workers to threads."""

import threading
from concurrent.futures import ThreadPoolExecutor
from io import StringIO

import pytest

from fuzzgen.pool import Pool


def test_a_member_is_made_only_when_none_is_idle():
    pool = Pool(StringIO)
    assert pool.members == []
    with pool.borrow() as first, pool.borrow() as second:
        assert first is not second
    with pool.borrow():
        assert pool.members == [first, second]


def test_a_member_is_returned_after_an_error():
    pool = Pool(StringIO, limit=1)
    with pytest.raises(KeyError), pool.borrow() as first:
        raise KeyError
    with pool.borrow() as second:
        assert second is first


def test_a_member_that_cannot_be_made_does_not_use_up_the_limit():
    makers = [StringIO, lambda: 1 / 0]
    pool = Pool(lambda: makers.pop()(), limit=1)
    with pytest.raises(ZeroDivisionError), pool.borrow():
        pass
    with pool.borrow() as member:
        assert pool.members == [member]


def test_threads_wait_at_the_limit_and_never_share_a_member():
    pool = Pool(StringIO, limit=2)
    pairs = threading.Barrier(2, timeout=60)

    def use(number):
        with pool.borrow() as member:
            member.user = number
            pairs.wait()
            return member.user

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(use, range(8))) == list(range(8))
    assert len(pool.members) == 2


def test_closing_closes_idle_and_borrowed_members():
    pool = Pool(StringIO)
    with pool.borrow():
        with pool.borrow():
            pass
        pool.close()
    assert [member.closed for member in pool.members] == [True, True]
