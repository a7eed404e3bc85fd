"""Streams keep their matrix products on one thread, and leave the process as they found it."""

import numpy as np
from support import RATE, white
from threadpoolctl import ThreadpoolController

import echofold
from echofold.compiled.threads import OneThread
from echofold.filters.dense import DenseKalman


def blas_threads():
    return {found["num_threads"] for found in ThreadpoolController().select(user_api="blas").info()}


def test_streams_that_overlap_restore_the_limit_only_at_the_end():
    with ThreadpoolController().limit(limits=2, user_api="blas"):
        first, second = OneThread()(), OneThread()()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


def test_a_dense_filter_runs_on_one_thread(monkeypatch):
    seen = []
    monkeypatch.setattr(DenseKalman, "update", lambda *_: seen.append(blas_threads()))
    audio = np.float32(white(0.01))
    with ThreadpoolController().limit(limits=2, user_api="blas"):
        echofold.Canceller(RATE, method="tdkf", taps=32, delay_s=0).process(audio, audio)
    assert seen == [{1}, {1}]
