"""Messages, requests and groups."""

import asyncio
import queue
import select
import threading
import unittest
import weakref

import covey
import numpy
from rig import RANKS, LocalJob, at_once, on_every_rank, same, values

from support.tool import DEADLINE

LARGE = 300_007


class Messages(LocalJob):
    @on_every_rank
    def test_a_ring(self, world):
        right, left = (world.rank + 1) % RANKS, (world.rank - 1) % RANKS
        result = numpy.zeros(LARGE, "float32")
        found = world.sendrecv(
            values(world.rank, LARGE), right, result, left, send_tag=covey.TAG_MAX
        )
        self.assertEqual((found.peer, found.tag, found.nbytes), (left, covey.TAG_MAX, 4 * LARGE))
        same(result, values(left, LARGE))

    def test_every_form(self):
        first, second, _ = self.worlds
        self.assertIsNone(second.try_probe())
        first.sendv([b"ab", b"", b"cde"], 1, tag=4)
        self.assertEqual(second.probe(), (0, 4, 5))
        self.assertEqual(second.try_probe(0, 4), (0, 4, 5))
        pieces = [bytearray(3), bytearray(2)]
        self.assertEqual(second.recvv(pieces), (0, 4, 5))
        self.assertEqual(pieces, [b"abc", b"de"])

        first.send(None, 1, tag=1)
        self.assertEqual(second.recv_message(0, 1), (0, 1, b""))
        first.send(b"nothing", covey.NO_PEER)
        self.assertEqual(second.recv_message(covey.NO_PEER).data, b"")

        sending = first.start.send(values(0, LARGE), 1, priority=covey.Priority.HIGH)
        message = second.recv_message()
        sending.wait()
        second.close()
        same(numpy.frombuffer(message.data, "float32"), values(0, LARGE))

    def test_failures_of_one_call(self):
        first, second, _ = self.worlds
        for receive in lambda: second.recv(bytearray(2)), lambda: second.recv_message(limit=2):
            first.send(b"long", 1)
            self.assertRaises(covey.TruncatedError, receive)
        second.set_late_timeout(0.01)
        with self.assertRaises(covey.TimedOutError) as caught:
            second.recv(None, 0)
        self.assertEqual(caught.exception.ranks, (0,))


class Requests(LocalJob):
    def test_testing_waiting_and_cancelling(self):
        first, second, _ = self.worlds
        requests = [first.start.recv(None, 1, tag) for tag in range(3)]
        self.assertFalse(requests[0].test() or requests[0].test(0.03))
        self.assertIsNone(covey.wait_any(requests, timeout=0.01))
        self.assertIsNone(covey.wait_any([]))
        second.send(None, 0, 2)
        self.assertEqual(covey.wait_any(requests), 2)
        self.assertEqual([requests[2].wait(), requests[2].wait()], [(1, 2, 0)] * 2)
        requests[1].cancel()
        second.send(None, 0, 0)
        self.assertRaises(covey.AbortedError, covey.wait_all, requests)
        self.assertEqual(covey.wait_all(requests[::2]), [(1, 0, 0), (1, 2, 0)])
        with self.assertRaisesRegex(covey.ArgumentError, "another job or rank"):
            covey.wait_any([first.start.recv(None), second.start.recv(None)])

    def test_threads_may_share_a_request(self):
        first, second, _ = self.worlds
        ended = queue.SimpleQueue()

        def outcome(request):
            try:
                return request.wait()
            except covey.AbortedError:
                return None

        for tag in range(100):
            request = first.start.recv(None, 1, tag)
            uses = [
                outcome,
                outcome,
                lambda r: r.add_done_callback(lambda done: ended.put(outcome(done))),
                covey.Request.cancel if tag % 2 else lambda _, tag=tag: second.send(None, 0, tag),
            ]
            results = at_once(lambda use, request=request: use(request), uses)
            expected = None if tag % 2 else (1, tag, 0)
            self.assertEqual([*results[:2], ended.get(timeout=DEADLINE)], [expected] * 3)
        self.assertTrue(ended.empty())

    def test_a_callback_may_wait_for_a_request_that_has_one(self):
        first, second, _ = self.worlds
        ended = queue.SimpleQueue()
        early, late = first.start.recv(None, 1, 1), first.start.recv(None, 1, 2)
        late.add_done_callback(lambda _: ended.put("late"))
        early.add_done_callback(lambda _: (second.send(None, 0, 2), ended.put(late.wait().tag)))
        second.send(None, 0, 1)
        self.assertEqual([ended.get(timeout=DEADLINE) for _ in range(2)], [2, "late"])

    def test_a_dropped_request_runs_to_its_end(self):
        first, second, _ = self.worlds
        data, freed = values(0, LARGE), threading.Event()
        weakref.finalize(data, freed.set)
        first.start.send(data, 1)
        del data
        self.assertFalse(freed.is_set())
        same(numpy.frombuffer(second.recv_message().data, "float32"), values(0, LARGE))
        self.assertTrue(freed.wait(DEADLINE))

    def test_asyncio(self):
        async def add(world):
            mine = values(world.rank, 5)
            await world.start.allreduce(mine)
            return mine

        async def main():
            for result in await asyncio.gather(*map(add, self.worlds)):
                same(result, sum(values(rank, 5) for rank in range(RANKS)))
            request = self.worlds[0].start.recv(None)
            with self.assertRaises(asyncio.TimeoutError):
                await asyncio.wait_for(request, 0.01)
            self.assertRaises(covey.AbortedError, request.wait)

        asyncio.run(main())

    def test_the_event_descriptor(self):
        first, second, _ = self.worlds
        request = first.start.recv(None, 1)
        first.event_clear()
        self.assertEqual(select.select([first.event_fd()], [], [], 0)[0], [])
        second.send(None, 0)
        self.assertTrue(select.select([first.event_fd()], [], [], DEADLINE)[0] and request.test())

    def test_a_close_or_an_abort_ends_other_threads_calls(self):
        def stuck(comm):
            self.assertRaises(covey.AbortedError, comm.recv, None, comm.rank)

        for world, end in zip(self.worlds, (covey.Comm.close, covey.Comm.abort)):
            at_once(lambda use, world=world: use(world), [stuck, stuck, end])
        self.assertTrue(self.worlds[0].closed)
        self.assertRaisesRegex(covey.AbortedError, "closed", self.worlds[0].barrier)


class Unread(unittest.TestCase):
    def test_every_send_is_refused_until_the_peer_reads(self):
        first, second = covey.init_local(2, timeout=DEADLINE, max_unread="1M")
        self.addCleanup(first.close)
        self.addCleanup(second.close)
        sending = first.start.send(values(0, LARGE), 1)
        for send in (
            lambda: first.send(b"x", 1),
            lambda: first.send(b"x", 1, priority=covey.Priority.HIGH),
            lambda: first.start.send(b"x", 1),
            lambda: first.sendv([b"x"], 1),
            lambda: first.sendrecv(b"x", 1, bytearray(1), 1),
        ):
            with self.assertRaisesRegex(covey.ResourceError, "max_unread.*not delivered") as caught:
                send()
            self.assertEqual(caught.exception.rank, 1)
        same(numpy.frombuffer(second.recv_message().data, "float32"), values(0, LARGE))
        sending.wait()
        first.send(b"y", 1)
        self.assertEqual(second.recv_message().data, b"y")

    def test_a_limit_that_is_too_low(self):
        self.assertRaisesRegex(covey.ConfigError, "max_unread", covey.init_local, 2, max_unread=64)


class Groups(LocalJob):
    @on_every_rank
    def test_each_way_to_derive_one(self, world):
        def members(group):
            with group:
                result = bytearray(group.size)
                group.allgather(bytes([world.rank]), result)
                self.assertEqual([*map(group.world_rank, range(group.size))], list(result))
                self.assertNotEqual(group.id, world.id)
                return list(result)

        half = world.split(None if world.rank == 1 else 7, -world.rank)
        self.assertEqual(half and members(half), None if world.rank == 1 else [2, 0])
        self.assertEqual(members(world.start.duplicate().wait()), [0, 1, 2])
        if world.rank > 0:
            self.assertEqual(members(world.subgroup([2, 1])), [2, 1])
        self.assertEqual(world.link_name(0), "shm" if world.rank else "self")


if __name__ == "__main__":
    unittest.main()
