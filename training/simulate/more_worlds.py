"""Worlds that break the assumptions of the first seven, one or two at a time.

Settings of `curves` were chosen with `peaks`, `rivals`, `dormant` and `steered` in view, and
without `fatigue`, `niches` and `rating`, which therefore show how it fares on the unforeseen. Only
the test of whether segments are kept was set with all of them in view.
"""

import numpy as np
from numpy.random import Generator

from model_store.arrays import Floats
from training.simulate.segment_worlds import SEGMENT_WORLDS
from training.simulate.worlds import (
    WORLDS,
    Users,
    World,
    columns,
    dirichlet,
    fill,
    lognormal,
    softmax,
    taste,
)


def peaks(world: Generator, rng: Generator, n: int) -> Users:
    """Each user's ideal mix moves with products and thresholds of features; straying costs."""
    x = rng.normal(size=(n, 12))
    drivers = [x[:, 0] * (x[:, 1] > 0), np.tanh(x[:, 2] * x[:, 3]), np.abs(x[:, 4]), x[:, 5] > 0.7]
    pull = np.stack(drivers, 1) @ world.normal(0, 0.6, (4, 8))
    best = softmax(world.normal(0, 0.3, 8) + pull)
    usual = softmax(0.3 * pull + np.outer(x[:, 6], world.normal(0, 0.3, 8)))

    def value(t: Floats) -> Floats:
        distance = ((np.sqrt(t) - np.sqrt(best)) ** 2).sum(1)
        return np.asarray(900 * np.exp(0.5 * x[:, 6] - 1.5 * distance))

    return Users(columns(x), usual, dirichlet(rng, 14 * usual), best, value, lognormal(rng, 0.4, n))


def rivals(world: Generator, rng: Generator, n: int) -> Users:
    """Twelve categories in four genres. Within a genre, one stands in for another."""
    x = rng.normal(size=(n, 15))
    w = world.normal(size=(15, 16)) * (world.random((15, 16)) < 0.15)
    liking = softmax(np.tanh(x) @ w[:, :4])
    appeal = softmax((np.tanh(x) @ w[:, 4:]).reshape(-1, 3)).reshape(n, 4, 3)
    genres = fill(lambda p: np.maximum(liking / np.maximum(p, 1e-9) - 0.1, 0), n)
    best = (genres[:, :, None] * appeal).reshape(n, 12)
    usual = softmax(0.25 * np.log(best + 0.01) + np.outer(x[:, 0], world.normal(0, 0.3, 12)))

    def value(t: Floats) -> Floats:
        served = np.sqrt(appeal * t.reshape(n, 4, 3)).sum(2) ** 2
        return np.asarray(500 * np.exp(0.5 * x[:, 0]) * (liking * np.log1p(served / 0.1)).sum(1))

    return Users(columns(x), usual, dirichlet(rng, 15 * usual), best, value, lognormal(rng, 0.3, n))


def dormant(world: Generator, rng: Generator, n: int) -> Users:
    """`taste`, where half of the users watch nothing in a window."""
    u = taste(world, rng, n)
    awake = 1 / (1 + np.exp(-u.features["x0"] - u.features["x5"]))
    when_awake = u.value
    u.value = lambda t: awake * when_awake(t)
    u.noise = u.noise * (rng.random(n) < awake) / awake
    return u


def steered(world: Generator, rng: Generator, n: int) -> Users:
    """`taste`, where the old recommender strays less and pushes harder on what drives activity."""
    u = taste(world, rng, n)
    keen = np.tanh(u.features["x6"] + u.features["x7"] * u.features["x8"])
    base = u.value
    u.value = lambda t: np.exp(0.8 * keen) * base(t)
    u.usual = softmax(np.log(u.usual) + np.outer(keen, world.normal(0, 0.8, 10)))
    u.logged = dirichlet(rng, 40 * u.usual)
    return u


def fatigue(world: Generator, rng: Generator, n: int) -> Users:
    """Five curves that rise and then fall, driven by three traits that 30 features each echo."""
    traits = rng.normal(size=(n, 3))
    x = traits @ world.normal(size=(3, 30)) + 1.5 * rng.normal(size=(n, 30))
    liking = np.exp(traits @ world.normal(0, 0.3, (3, 5)))
    patience = world.uniform(0.15, 0.5, 5)
    best = fill(lambda p: np.clip(patience * (1 - p / liking), 0, 1), n)
    usual = softmax(traits @ world.normal(0, 0.25, (3, 5)))

    def value(t: Floats) -> Floats:
        enjoyed = (liking * (t - t**2 / (2 * patience))).sum(1)
        return np.asarray(300 * np.exp(0.4 * traits[:, 0]) * np.logaddexp(0, 4 * enjoyed))

    return Users(columns(x), usual, dirichlet(rng, 10 * usual), best, value, lognormal(rng, 0.5, n))


def niches(world: Generator, rng: Generator, n: int) -> Users:
    """Taste depends on country and age together, and the outcome is a small count."""
    country, age = rng.zipf(1.4, n) % 80, rng.integers(13, 70, n)
    device, days = rng.integers(0, 3, n), rng.exponential(200, n)
    culture = world.integers(0, 3, 80)[country]
    liking = softmax(world.normal(size=(3, 2, 7))[culture, (age > 30).astype(int)])
    usual = softmax(world.normal(0, 0.4, (3, 7))[device] + 0.2 * np.log(liking))
    features = {"country": np.char.add("c", country.astype(str)), "age": age}
    features |= {"device": np.array(["ios", "android", "web"])[device], "days": days}

    def value(t: Floats) -> Floats:
        return np.asarray((2 + device) * np.log(3 + days) * (liking * np.sqrt(t)).sum(1))

    logged, best = dirichlet(rng, 8 * usual), softmax(2 * np.log(liking))
    noise = rng.poisson(value(logged)) / value(logged)
    return Users(features, usual, logged, best, value, noise)


def rating(world: Generator, rng: Generator, n: int) -> Users:
    """An outcome that may be negative, with additive noise and a cost for any mismatch."""
    x = rng.uniform(-1, 1, (n, 10))
    best = softmax(np.sin(3 * x[:, :4]) @ world.normal(0, 0.5, (4, 6)))
    usual = softmax(x[:, 3:6] @ world.normal(0, 0.5, (3, 6)))

    def value(t: Floats) -> Floats:
        return np.asarray(1.5 + x[:, 4] - x[:, 5] ** 2 - 4 * ((t - best) ** 2).sum(1))

    logged = dirichlet(rng, 10 * usual)
    noise = 1 + 0.5 * rng.standard_t(4, n) / value(logged)
    return Users(columns(x), usual, logged, best, value, noise)


_MORE = peaks, rivals, dormant, steered, fatigue, niches, rating
ALL_WORLDS: dict[str, World] = WORLDS | {w.__name__: w for w in _MORE} | SEGMENT_WORLDS
