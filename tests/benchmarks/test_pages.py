from benchmarks.pages import METHODS, compare


def test_pages_are_ten_times_closer_than_steck_s_at_about_the_same_score():
    methods = {name: METHODS[name] for name in ("/rank", "Steck, λ = 0.99", "top 8")}
    ours, steck, top = compare(methods, users=30, two_categories=0).values()
    assert ours.distance <= min(0.015, steck.distance / 10)
    assert ours.kept >= steck.kept - 0.03
    assert steck.distance < top.distance / 2
