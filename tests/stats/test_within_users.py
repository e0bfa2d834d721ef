"""Both estimates where a user has many units, against plain loops and by simulation."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import binom

from abplatform.stats.average_user import AverageUserTest
from abplatform.stats.carry_over import carry_over_z
from abplatform.stats.harm import harm_tests
from abplatform.stats.ratio import RatioTest
from abplatform.stats.sequential import Sample
from abplatform.stats.usual_rates import usual_rates


def days(seed, users=150, each=8, cost=1.0, between_users=1.2):
    random = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), each)
    in_variant, none = random.random(len(user)) < 0.5, np.zeros(len(user))
    y = random.lognormal(0, between_users, users)[user] * random.lognormal(0, 0.6, len(user))
    return Sample(
        y * np.where(in_variant, cost, 1),
        none + 1,
        in_variant,
        none,
        none,
        none + 1,
        0.5,
        user=user,
        began_at=np.tile(np.arange(each), users),
        is_cost=True,
    )


def is_stopped(sample):
    return any(test.shows_harm for test in harm_tests(sample, margin=0.05, harm_sign=1, alpha=0.025))


@pytest.mark.parametrize("favours_nearest", [False, True])
def test_a_usual_rate_is_of_history_and_other_units_and_never_of_the_unit_itself(favours_nearest):
    random = np.random.default_rng(0)
    sample = days(0, users=5, each=6)
    history = random.random((2, 5))[:, sample.user]
    sample = replace(
        sample,
        x=random.random(30),
        history_y=history[0],
        history_x=history[1],
        began_at=random.permutation(30),
        favours_nearest=favours_nearest,
    )
    y = np.where(sample.in_variant, sample.y / 0.8, sample.y)

    def capped(values):
        return np.minimum(values, np.quantile(values, 0.95, method="lower")).sum() / 30

    mean_y, mean_x = capped(y[sample.in_variant]) + capped(y[~sample.in_variant]), capped(sample.x)
    for n, found in enumerate(usual_rates(sample).at(0.8)):
        theirs = sorted(np.flatnonzero(sample.user == sample.user[n]), key=sample.began_at.__getitem__)
        gaps = np.abs(np.arange(6) - theirs.index(n))
        weights = np.array([0, 9, 5, 3, 1, 1] if favours_nearest else [0, 1, 1, 1, 1, 1])[gaps]
        above = weights @ y[theirs] + sample.history_y[n] + mean_y / 2
        assert found == pytest.approx(above / (weights @ sample.x[theirs] + history[1, n] + mean_x / 2))


def test_the_bills_z_is_that_of_a_regression_on_the_usual_rate():
    sample, theta = days(1, cost=0.9), 0.85
    y = np.where(sample.in_variant, sample.y / theta, sample.y)
    left = sm.OLS(y, sm.add_constant(usual_rates(sample).at(theta))).fit().resid
    assert RatioTest(sample).z(theta) == pytest.approx(
        left[sample.in_variant].sum() / np.sqrt(left @ left / 4)
    )


@pytest.mark.parametrize("cost", [0.01, 0.7, 1, 30])
def test_the_average_users_interval_ends_where_z_meets_the_boundary(cost):
    test = AverageUserTest(days(2, cost=cost))
    found = test.estimate(1.96)
    assert [test.z(1 + end) for end in (found.low, found.effect, found.high)] == pytest.approx(
        [1.96, 0, -1.96], abs=0.01
    )
    assert found.low < cost - 1 < found.high


def test_an_end_that_z_never_reaches_is_unknown():
    found = AverageUserTest(days(3, users=12, each=3)).estimate(10)
    assert (found.low, found.high) == (None, None)
    assert "either end" in found.reason


def test_each_step_narrows_the_interval():
    sample = days(4)
    plain, bill, average_user = (
        found.high - found.low
        for test in (RatioTest(replace(sample, began_at=None)), RatioTest(sample), AverageUserTest(sample))
        for found in [test.estimate(1.96)]
    )
    assert plain > 1.3 * bill > 1.3 * 1.3 * average_user


@pytest.mark.parametrize("kind", [RatioTest, AverageUserTest])
@pytest.mark.parametrize(("users", "each", "between_users"), [(150, 8, 1.2), (4, 60, 0)])
def test_a_variant_that_only_spreads_cost_does_not_save(kind, users, each, between_users):
    def saves(seed):
        sample = days(seed, users, each, between_users=between_users)
        noise = np.random.default_rng([seed, 1]).lognormal(-0.18, 0.6, len(sample.y))
        return kind(replace(sample, y=sample.y * np.where(sample.in_variant, noise, 1))).z(1) < -1.96

    assert sum(map(saves, range(300))) <= binom.ppf(0.999, 300, 0.025)


def test_light_users_who_pay_more_do_not_stop_a_variant_that_cuts_the_bill():
    sample = days(5, users=1500)
    spend = np.bincount(sample.user, sample.y)[sample.user]
    cost = np.where(spend < np.quantile(spend, 0.7), 1.8, 0.6)
    changed = replace(sample, y=sample.y * np.where(sample.in_variant, cost, 1))
    assert AverageUserTest(changed).z(1.05) > 5 and RatioTest(changed).z(1) < -2
    assert not is_stopped(changed)
    assert not is_stopped(replace(changed, began_at=None))


@pytest.mark.parametrize("is_cost", [False, True])
def test_a_variant_that_only_has_less_spread_is_not_stopped(is_cost):
    def stopped(seed):
        sample = replace(days(seed, users=3000, each=1), user=None, began_at=None, is_cost=is_cost)
        noise = np.random.default_rng([seed, 1]).lognormal(-0.5, 1, len(sample.y))
        return is_stopped(replace(sample, y=sample.y * np.where(sample.in_variant, 1, noise)))

    assert sum(map(stopped, range(100))) <= binom.ppf(0.99, 100, 0.05)


@pytest.mark.parametrize("in_variant", [False, True])
def test_a_few_absurd_days_neither_hide_harm_nor_invent_it(in_variant):
    for cost in (1, 1.6):
        sample = days(6, cost=cost)
        sample.y[np.flatnonzero(sample.in_variant == in_variant)[::100][:6]] = 1e9
        assert is_stopped(sample) == (cost > 1)


def test_carry_over_is_found_and_a_days_own_effect_is_not_taken_for_it():
    assert sum(abs(carry_over_z(days(seed, cost=0.5), 1)) > 1.96 for seed in range(200)) <= 20
    sample = days(7)
    follows_the_variant = np.roll(sample.in_variant, 1) & (sample.began_at > 0)
    assert carry_over_z(replace(sample, y=sample.y * np.where(follows_the_variant, 1.3, 1)), 1) > 3
