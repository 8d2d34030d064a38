import asyncio

from app.web.admission import SMALL, SMALL_BODY, Turn


def test_requests_answered_in_one_turn_of_the_loop_count_as_a_queue_until_it_ends():
    async def admitted_in_two_turns():
        turn, counts = Turn(), []
        for size in (1, SMALL_BODY):
            counts.append(sum(turn.admits(size) for _ in range(10_000)))
            await asyncio.sleep(0)
        return counts

    expected = [SMALL.limit // SMALL.least, SMALL.limit // SMALL_BODY]
    assert asyncio.run(admitted_in_two_turns()) == expected
    assert SMALL.used == 0
