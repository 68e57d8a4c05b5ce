"""Fits in threads neither hide one another's warnings nor change the process's filters."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import gslbnn_stan as gsl
from gslbnn_stan.arviz_compat import arviz
from gslbnn_stan.errors import diverted, note, warn
from gslbnn_stan.muting import muted

TOO_SHORT = {"chains": 2, "warmup": 100, "draws": 20}


def in_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(function, *arguments).result()


@pytest.fixture
def said():
    """Return a function that lists the warnings shown so far."""
    arviz()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: [str(each.message) for each in caught]


@pytest.fixture
def model(small):
    return gsl.Model(small[0], depth=20, prior=gsl.Prior.paper())


def test_muting_holds_for_one_thread_and_one_block(said):
    with muted():
        warnings.warn("muted", RuntimeWarning, stacklevel=1)
        in_another_thread(warn, "elsewhere")
    warn("afterwards")
    assert said() == ["elsewhere", "afterwards"]


def test_overlapping_blocks_stay_muted_and_leave_the_filters_as_they_were(said):
    before, entered, first_left = list(warnings.filters), threading.Event(), threading.Event()

    def second():
        with muted():
            entered.set()
            first_left.wait()
            warn("muted")

    with ThreadPoolExecutor(1) as pool:
        with muted():
            future = pool.submit(second)
            entered.wait()
        first_left.set()
        future.result()
    assert not said()
    assert warnings.filters == before


def test_diverting_holds_for_one_thread_and_nests(said):
    outer, inner = [], []
    with diverted(on_warning=outer.append, on_note=outer.append):
        in_another_thread(warn, "elsewhere")
        with diverted(on_warning=inner.append):
            warn("inner")
            note("note")
        warn("outer")
    assert (said(), outer, inner) == (["elsewhere"], ["note", "outer"], ["inner"])


def test_no_filter_that_a_fit_or_its_libraries_set_hides_a_warning(model, said, monkeypatch):
    sent = []

    def and_then_warn_elsewhere(function):
        def wrapped(*arguments, **options):
            result = function(*arguments, **options)
            sent.append(f"elsewhere {len(sent)}")
            in_another_thread(warn, sent[-1])
            return result

        return wrapped

    # ArviZ's `ess` is called while muted; libraries mute through the other two.
    for owner, name in (arviz(), "ess"), (warnings, "simplefilter"), (warnings, "filterwarnings"):
        monkeypatch.setattr(owner, name, and_then_warn_elsewhere(getattr(owner, name)))
    model.fit(seed=1, **TOO_SHORT)
    monkeypatch.undo()
    assert sent
    assert set(sent) <= set(said())


def test_every_fit_in_a_pool_of_threads_gives_its_verdict(model, said):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: model.fit(seed=seed, **TOO_SHORT), range(8)))
    warn("afterwards")
    assert sum("effective sample size" in message for message in said()) == 8
    assert said()[-1] == "afterwards"
