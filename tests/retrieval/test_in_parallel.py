import threading

import pytest

from memory_rag.retrieval.candidates import in_parallel


def test_the_work_goes_on_while_the_caller_waits():
    begun = threading.Event()

    def work():
        begun.set()
        return threading.current_thread()

    with in_parallel(work, worthwhile=True) as result:
        assert begun.wait(30)
        assert result() is not threading.current_thread()


def test_work_that_is_not_worth_a_thread_is_done_by_the_caller():
    with in_parallel(threading.current_thread, worthwhile=False) as result:
        assert result() is threading.current_thread()


def test_a_failure_is_raised_in_the_callers_thread():
    begun = threading.Event()

    def work():
        begun.set()
        raise LookupError("no postings")

    with in_parallel(work, worthwhile=True) as result:
        assert begun.wait(30)
        with pytest.raises(LookupError, match="no postings"):
            result()


def test_the_work_does_not_outlive_a_block_that_fails():
    begun, released, done = threading.Event(), threading.Event(), []

    def work():
        begun.set()
        done.append(released.wait(30))

    def fail():
        with in_parallel(work, worthwhile=True):
            assert begun.wait(30)
            threading.Timer(0.05, released.set).start()
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert done == [True]
