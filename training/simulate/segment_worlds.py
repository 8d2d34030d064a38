"""Worlds of sharp segments. Rules on the features put each user in a segment, and each segment has
its own best mix, so every category's curve changes at the same boundaries.

Settings of `curves` were chosen with the first nine in view, and without the last four.
"""

import numpy as np
from numpy.random import Generator

from model_store.arrays import Array, Floats
from training.simulate.worlds import Users, World, columns, dirichlet, lognormal, softmax


def segmented(
    world: Generator,
    rng: Generator,
    features: dict[str, Array],
    segment: Array,
    activity: Floats,
    n_categories: int,
) -> Users:
    """Too much of a category costs three times what too little does. The old recommender ignores
    the segments and follows `activity`, and about one user in five never opens the app."""
    n = len(segment)
    popular, push = world.normal(0, 0.3, (2, n_categories))
    best = softmax(popular + world.normal(0, 0.7, (64, n_categories)))[segment]
    usual = softmax(popular + np.outer(np.tanh(activity), push))
    opens = 1 / (1 + np.exp(-1.5 - activity))

    def value(t: Floats) -> Floats:
        away = np.sqrt(t) - np.sqrt(best)
        loss = (np.where(away > 0, 3, 1) * away**2).sum(1)
        return np.asarray(800 * opens * np.exp(0.5 * activity - loss))

    noise = lognormal(rng, 0.4, n) * (rng.random(n) < opens) / opens
    return Users(features, usual, dirichlet(rng, 1.5 * n_categories * usual), best, value, noise)


def _text(prefix: str, levels: Array) -> Array:
    return np.char.add(prefix, levels.astype(str))


def crossed(world: Generator, rng: Generator, n: int) -> Users:
    """Twelve segments: a text feature, an exclusive-or of two thresholds, and an oblique cut."""
    x, region = rng.normal(size=(n, 16)), rng.integers(0, 9, n)
    either = (x[:, 1] > 0.2) ^ (x[:, 2] > -0.1)
    segment = 4 * (region % 3) + 2 * either + (x[:, 3] + 0.7 * x[:, 4] > 0.2)
    return segmented(world, rng, columns(x) | {"region": _text("r", region)}, segment, x[:, 0], 8)


def nested(world: Generator, rng: Generator, n: int) -> Users:
    """Eight segments from a decision tree, each of whose nodes asks about another feature."""
    x, node = rng.normal(size=(n, 20)), np.zeros(n, int)
    thresholds = world.normal(0, 0.4, 7)
    for _ in range(3):
        node = 2 * node + 1 + (x[np.arange(n), node + 1] > thresholds[node])
    return segmented(world, rng, columns(x), node, x[:, 0], 10)


def slanted(world: Generator, rng: Generator, n: int) -> Users:
    """Twelve segments: a device, and two oblique cuts through correlated features."""
    x = rng.normal(size=(n, 14)) + 0.5 * rng.normal(size=(n, 1))
    device = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    first, second = x[:, 1] - x[:, 2] + 0.5 * x[:, 3] > 0, x[:, 4] + 2 * x[:, 5] > 0.8
    features = columns(x) | {"device": _text("d", device)}
    return segmented(world, rng, features, 4 * device + 2 * first + second, x[:, 0], 6)


def checkered(world: Generator, rng: Generator, n: int) -> Users:
    """Eight segments from two exclusive-ors and a threshold, on skewed and discrete features."""
    x, age, days = rng.normal(size=(n, 10)), rng.integers(13, 70, n), rng.exponential(200, n)
    plan, follows = rng.integers(0, 2, n), rng.lognormal(3, 1, n)
    first, second = (age > 38) ^ (days > 150), (plan == 1) ^ (x[:, 1] > 0)
    features = columns(x) | {"age": age, "days": days, "follows": follows, "plan": _text("p", plan)}
    return segmented(world, rng, features, 4 * first + 2 * second + (follows > 25), x[:, 0], 12)


def cohorts(world: Generator, rng: Generator, n: int) -> Users:
    """Twelve segments: forty countries in four groups, by three rings in two features."""
    x, country = rng.normal(size=(n, 12)), rng.zipf(1.3, n) % 40
    ring = np.digitize(np.hypot(x[:, 1], x[:, 2]), [0.9, 1.5])
    segment = 3 * world.integers(0, 4, 40)[country] + ring
    return segmented(world, rng, columns(x) | {"country": _text("c", country)}, segment, x[:, 0], 8)


def recrossed(world: Generator, rng: Generator, n: int) -> Users:
    """The rules of `crossed`, on skewed and correlated features, with off-centre thresholds."""
    x = rng.normal(size=(n, 22)) + 0.4 * rng.normal(size=(n, 1))
    x[:, 5:9], city = np.exp(0.6 * x[:, 5:9]), rng.zipf(1.2, n) % 14
    either = (x[:, 5] > 1.3) ^ (x[:, 11] > -0.3)
    oblique = x[:, 2] - 0.8 * x[:, 6] + 0.6 * x[:, 14] > -1
    segment = 4 * world.permutation(np.arange(14) % 3)[city] + 2 * either + oblique
    return segmented(world, rng, columns(x) | {"city": _text("c", city)}, segment, x[:, 0], 7)


def brackets(world: Generator, rng: Generator, n: int) -> Users:
    """Twelve segments: three bands of a ratio of counts, whether two texts agree, and a gap."""
    x, views = rng.normal(size=(n, 8)), rng.lognormal(5, 0.8, n)
    likes, age = views * rng.lognormal(-3, 0.7, n), rng.integers(13, 70, n).astype(float)
    age[rng.random(n) < 0.4] = np.nan
    system, channel = rng.integers(0, 4, n), rng.integers(0, 6, n)
    band, agree = np.digitize(likes / views, [0.035, 0.07]), (system % 2) == (channel % 2)
    features = columns(x) | {"views": views, "likes": likes, "age": age}
    features |= {"system": _text("s", system), "channel": _text("c", channel)}
    return segmented(world, rng, features, 4 * band + 2 * agree + np.isnan(age), x[:, 0], 8)


def islands(world: Generator, rng: Generator, n: int) -> Users:
    """Ten segments: the nearest of ten prototypes, in three features of eighteen."""
    x, prototypes = rng.normal(size=(n, 18)), world.normal(0, 0.8, (10, 3))
    segment = ((x[:, None, 1:4] - prototypes) ** 2).sum(2).argmin(1)
    return segmented(world, rng, columns(x), segment, x[:, 0], 9)


def lifecycle(world: Generator, rng: Generator, n: int) -> Users:
    """Seven segments from a list of rules, of which the first that a user meets decides."""
    x, days, tier = rng.uniform(-2, 2, (n, 12)), rng.exponential(120, n), rng.integers(0, 5, n)
    rules = [
        days < 20,
        (tier >= 3) & (x[:, 1] > 0),
        np.abs(x[:, 2] - x[:, 3]) < 0.5,
        x[:, 4] * x[:, 5] > 0.7,
        (x[:, 6] > 0.8) | (x[:, 7] > 1.2),
        x[:, 8] > np.sin(2 * x[:, 9]),
    ]
    features = columns(x) | {"days": days, "tier": _text("t", tier)}
    return segmented(world, rng, features, np.select(rules, range(6), 6), x[:, 0], 8)


def stripes(world: Generator, rng: Generator, n: int) -> Users:
    """Ten segments: five parts of the day, of which night is at both ends, by a wedge."""
    x, hour = rng.normal(size=(n, 14)), rng.uniform(0, 24, n)
    part, wedge = np.digitize(hour, [6, 11, 14, 18, 23]) % 5, x[:, 1] > np.abs(x[:, 2]) - 0.7
    return segmented(world, rng, columns(x) | {"hour": hour}, 2 * part + wedge, x[:, 0], 9)


def dialects(world: Generator, rng: Generator, n: int) -> Users:
    """Twelve segments: three groups of languages, an age limit that depends on the device, and
    whether a count is 0."""
    x, language = rng.normal(size=(n, 10)), rng.zipf(1.5, n) % 20
    device, age, posts = rng.integers(0, 3, n), rng.integers(13, 70, n), rng.geometric(0.45, n) - 1
    group, older = world.permutation(np.arange(20) % 3)[language], age > 25 + 14 * device
    features = columns(x) | {"age": age, "posts": posts, "device": _text("d", device)}
    features["language"] = _text("l", language)
    return segmented(world, rng, features, 4 * group + 2 * older + (posts == 0), x[:, 0], 8)


def habits(world: Generator, rng: Generator, n: int) -> Users:
    """Twelve segments: which of six skewed counts is the largest, by an exclusive-or."""
    x, counts = rng.normal(size=(n, 9)), rng.lognormal(2, 0.9, (n, 6))
    features = columns(np.c_[x, counts])
    segment = 2 * counts.argmax(1) + ((x[:, 3] > 0.4) ^ (x[:, 6] > 0))
    return segmented(world, rng, features, segment, x[:, 0], 10)


def votes(world: Generator, rng: Generator, n: int) -> Users:
    """Eight segments: how many of three thresholds are passed, by the side of a parabola."""
    x = rng.normal(size=(n, 16)) + 0.3 * rng.normal(size=(n, 1))
    passed = (x[:, 1:4] > world.normal(0, 0.3, 3)).sum(1)
    return segmented(world, rng, columns(x), 2 * passed + (x[:, 5] > x[:, 4] ** 2 - 1), x[:, 0], 7)


_TUNED = crossed, nested, slanted, checkered, cohorts, recrossed, brackets, islands, lifecycle
_HELD_OUT = stripes, dialects, habits, votes
SEGMENT_WORLDS: dict[str, World] = {w.__name__: w for w in (*_TUNED, *_HELD_OUT)}
