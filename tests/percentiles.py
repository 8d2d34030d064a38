"""Logging scores to a running service, and reading percentiles back."""

from tests.servers import eventually


def log_scores(server, objective, scores, **fields):
    recipe = {"objectives": {objective: {"transform": "percentile"}}}
    body = {"ids": list(range(len(scores))), "scores": {objective: list(scores)}, "recipe": recipe}
    return server.ask("/fuse", body | fields)


def percentile(server, objective, score, **fields):
    """None if the answer is degraded."""
    answer = log_scores(server, objective, [score], record=False, **fields)
    return None if answer["degraded"] else answer["scores"][0]


def count(server, objective, **tags):
    return server.get(f"/histograms/{objective}", params=tags).json()["count"]


def wait_for_count(server, objective, wanted, **tags):
    eventually(lambda: count(server, objective, **tags) >= wanted)
    assert count(server, objective, **tags) == wanted
