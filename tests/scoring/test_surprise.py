import numpy as np
import pytest

from otel_attribution.scoring.surprise import EmpiricalCDF, Tail, Tails
from otel_attribution.scoring.text.encoders import token_table


def test_a_score_is_the_share_of_healthy_values_below_it():
    rng = np.random.default_rng(0)
    cdf, fresh = EmpiricalCDF.of(rng.gamma(2, size=5000)), rng.gamma(2, size=5000)
    for share in (0.1, 0.5, 0.9, 0.99):
        assert np.mean([cdf.share_below(value) < share for value in fresh]) == pytest.approx(
            share, abs=0.02
        )


def test_values_beyond_the_healthy_range_keep_their_order():
    surprises = list(map(EmpiricalCDF.of([1, 2, 3]).surprise, [-5, 0, 2, 4, 400, 40_000]))
    assert (np.diff(surprises) > 0).all()


def test_a_signal_that_never_held_outweighs_one_that_sometimes_does():
    never, sometimes = np.zeros(1000), np.r_[np.zeros(990), np.ones(10)]
    tails = Tails({"a": Tail.of(never, 0.5), "b": Tail.of(sometimes, 0.5)}, ["a", "b", "c"])
    held, silent = tails.surprises(np.array([[1, 1, 1], [0, 0, np.nan]], np.float32))
    assert held[0] > held[1] + 4 > 4
    assert held[2] == -np.inf
    assert (silent == -np.inf).all()


def test_names_never_seen_embed_near_similar_ones():
    embed = token_table().embed_name
    own = embed("fetchInvoiceTotals")
    assert own @ embed("get_invoice_total") > own @ embed("restart_cluster") + 0.3


@pytest.mark.parametrize("name", ["查询订单", "поиск", "🛠", "x" * 10_000, "\ud800"])
def test_any_name_embeds(name):
    assert np.isfinite(token_table().embed_name(name)).all()
