from datetime import UTC, date, datetime

import polars as pl
import pytest

from model_store.errors import InputError
from training.prepare.options import Options
from training.prepare.times import calendar_of, clock, show

EPOCH = 1_706_659_200  # 2024-01-31 00:00 in UTC, 08:00 in Shanghai


def read(value, zone="Asia/Shanghai"):
    return clock(pl.Series("t", [value, None]), zone)[0]


@pytest.mark.parametrize(
    "value",
    [
        *(EPOCH * 1000**power for power in range(4)),
        float(EPOCH),
        f" {EPOCH}.0",
        20240131080000,
        "2024-01-31T08:00:00",
        "2024/01/31 08:00",
        "2024-01-31T00:00:00.000Z",
        "2024-01-31 00:00:00 UTC",
        "2024-01-30T19:00:00-05:00",
        "2024-01-31 01:00:00+01",
        datetime(2024, 1, 31, 8),
        datetime(2024, 1, 31, tzinfo=UTC),
    ],
)
def test_every_spelling_of_a_moment(value):
    assert show(read(value)) == "2024-01-31 08:00:00"


@pytest.mark.parametrize("value", [20240131, "20240131", "2024-01-31", date(2024, 1, 31)])
def test_a_day_is_that_day_in_any_zone(value):
    assert show(read(value, "America/New_York")) == "2024-01-31"


@pytest.mark.parametrize("value", ["01/02/2024", "01/02/03", 20241345, "soon", -5, float("inf")])
def test_what_is_no_time_or_could_be_two_is_refused(value):
    with pytest.raises(InputError, match="which is no time"):
        read(value)


@pytest.mark.parametrize(
    ("flags", "start", "count"),
    [
        ({}, "2024-01-04", 2),
        ({"until": "2024-01-15"}, "2024-01-01", 2),
        ({"until": "20240115", "since": "2024-01-02"}, "2024-01-08", 1),
        ({"window": "36h"}, "2024-01-01 10:00:00", 11),
        ({"window": "all"}, "2024-01-01", 1),
    ],
)
def test_windows_count_back_and_a_partial_one_is_dropped(flags, start, count):
    calendar = calendar_of(Options((), None, time="t", **flags))
    windows = calendar.windows(read("2024-01-01 09:30"), read("2024-01-17 21:10"))
    assert (show(windows.start), windows.count) == (start, count)
