import os

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from app import metrics
from app.metrics import MAX_SERIES, Counter, Gauge, Histogram, Pool


@pytest.fixture(autouse=True)
def _own_metrics(monkeypatch):
    monkeypatch.setattr(metrics, "_METRICS", {})


def scrape(pool):
    families = text_string_to_metric_families(pool.exposition().decode())
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def test_a_dead_workers_counts_stay_and_its_gauges_go(tmp_path):
    Counter("c_total", "").add(by=2)
    Gauge("g", "", merge=sum).watch(lambda: {(): 1})
    Histogram("h", "", "route", (1.0, 2.0)).observe("/", 2.0)
    Pool(tmp_path).share()
    [other] = tmp_path.iterdir()
    pool = Pool(tmp_path)
    counts = {("c_total",): 4, ("h_count", "/"): 2, ("h_sum", "/"): 4}
    counts |= {("h_bucket", le, "/"): n for le, n in (("1.0", 0), ("2.0", 2), ("+Inf", 2))}
    assert scrape(pool) == counts | {("g",): 2}
    os.utime(other, (0, 0))
    assert scrape(pool) == counts | {("g",): 1}


def test_a_flood_of_labels_is_counted_under_one():
    counter = Counter("c_total", "", "name")
    for n in range(MAX_SERIES + 50):
        counter.add(str(n))
    series = scrape(Pool(None))
    assert (len(series), series["c_total", "(other)"]) == (MAX_SERIES + 1, 50)


def test_models_with_other_categories_add_up_and_names_stay_text():
    counter, odd = Counter("c_total", "", "category"), '游戏"}\n\\'
    counter.add_each((odd, "b"), np.array([1.0, 2.0]))
    counter.add_each(("b",), np.array([3.0]))
    assert scrape(Pool(None)) == {("c_total", odd): 1, ("c_total", "b"): 5}
