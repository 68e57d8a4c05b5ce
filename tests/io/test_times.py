"""Rows reach the model oldest first, however their times are written."""

import numpy as np
import pandas as pd
import pytest
from helpers import shared_file

from gslbnn_stan import GraphData, InputError

read = GraphData.from_signals
SERIES = pd.DataFrame(np.random.default_rng(0).normal(9, 1, (60, 4)).round(2), columns=list("abcd"))
DAYS = pd.date_range("2022-12-10", periods=60)
HOURS = pd.date_range("2023-03-25", periods=60, freq="h", tz="Europe/Berlin")
MONTHS = pd.date_range("1966-01-01", periods=60, freq="MS")
QUARTERS = pd.period_range("1995Q1", periods=60, freq="Q")
DAY_FORMATS = [
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%y", "%y-%m-%d"),
    *("%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%a, %d %b %Y", "%d%b%Y", "%Y/%m/%d", "%Y_%m_%d"),
    *("%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d"),
]
TIMES = {
    **{form: DAYS.strftime(form) for form in DAY_FORMATS},
    **{
        form: HOURS.strftime(form)
        for form in ("%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M %Z", "%d/%m/%Y %I:%M %p %z")
    },
    **{
        form: HOURS.tz_convert(None).strftime(form)
        for form in ("%m/%d/%Y %I:%M:%S %p", "%b %d %Y %I%p", "%Y%m%d%H%M", "%Y%m%dT%H%M%SZ")
    },
    **{
        form: MONTHS.strftime(form)
        for form in ("%Y-%m", "%Y%m", "%b %Y", "%b-%y", "%m/%Y", "%m.%Y", "%YM%m", "01/%m/%Y")
    },
    **{form: QUARTERS.strftime(form) for form in ("%YQ%q", "Q%q %Y", "%Y-Q%q", "%qQ%y", "%Y%q")},
    "weeks": pd.date_range("2020-06-01", periods=60, freq="7D").strftime("%G-W%V"),
    "clock": pd.date_range("2020-01-01 08:00", periods=60, freq="10min").strftime("%I:%M %p"),
    "years": np.arange(1950, 2010),
}


def dated(times):
    return pd.concat([pd.Series(times, name="date"), SERIES], axis=1)


@pytest.mark.parametrize("time", [(), "date"])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("form", TIMES)
def test_times_in_any_form_give_the_series_without_gaps(form, step, time, save):
    path = save(dated(TIMES[form])[::step].to_csv(index=False))
    np.testing.assert_array_equal(read(path, time=time).graphs[0].signals, SERIES)


@pytest.mark.parametrize("time", [(), "date"])
@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%Y%m%d"])
def test_shuffled_dates_are_sorted(form, time):
    table = dated(TIMES[form]).sample(frac=1, random_state=0)
    np.testing.assert_array_equal(read(table, time=time).graphs[0].signals, SERIES)


def test_dates_that_fit_two_orders_need_the_option():
    days = [f"{day:02}/{month:02}/2024" for month in range(1, 6) for day in range(1, 13)]
    table = dated(days).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="--date-order dmy or --date-order mdy"):
        read(table, time="date")
    signals = read(table, time="date", date_order="dmy").graphs[0].signals
    np.testing.assert_array_equal(signals[~np.isnan(signals[:, 0])], SERIES)


def test_newest_first_in_an_index_a_header_a_long_table_and_split_columns(save):
    indexed = SERIES.set_index(DAYS.rename("date"))[::-1]
    long = dated(TIMES["%d/%m/%Y"])[::-1].melt("date")
    split = SERIES.assign(year=MONTHS.year, month=MONTHS.month)[["year", "month", *SERIES]]
    options = {"transforms": "log-returns"}
    for data in (
        read(indexed, **options),
        read(indexed, time="date", **options),
        read(save(indexed.T.to_csv()), nodes_in_rows=True, **options),
        read(long, long=("variable", "date", "value"), **options),
        read(split[::-1], **options),
    ):
        np.testing.assert_allclose(data.graphs[0].signals, np.log(SERIES).diff()[1:])


def test_each_subject_and_the_confounds_follow_the_order():
    table = dated(np.tile(DAYS[:30].strftime("%Y-%m-%d"), 2)).assign(who=np.repeat(["x", "y"], 30))
    np.testing.assert_array_equal(read(table[::-1], by="who").graphs[0].signals, SERIES[30:])
    motion = pd.DataFrame({"motion": np.sin(np.arange(60))})
    forward = read(dated(DAYS), confounds=motion).graphs[0]
    backward = read(dated(DAYS)[::-1], confounds=motion[::-1]).graphs[0]
    np.testing.assert_allclose(backward.regressors, forward.regressors)


def test_a_clock_that_passes_midnight_is_left_alone():
    clock = pd.date_range("2020-01-01 20:00", periods=60, freq="10min").strftime("%H:%M")
    np.testing.assert_array_equal(read(dated(clock)).graphs[0].signals, SERIES)


def test_the_shared_series_are_one():
    first, *others = (
        read(shared_file(f"inputs/day-first-dates/{name}.csv"), time="date").graphs[0].signals
        for name in ("day-first", "month-name")
    )
    np.testing.assert_array_equal(others[0], first)
    assert not np.isnan(first).any()
    path = shared_file("inputs/newest-first/returns.csv")
    np.testing.assert_array_equal(read(path).graphs[0].signals, pd.read_csv(path).iloc[::-1, 1:])
