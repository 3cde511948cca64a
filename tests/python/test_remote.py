"""Remote calls and remote memory."""

import pickle
import queue
import threading
import unittest
import weakref

import covey
import numpy
from rig import LocalJob, same, values

from support.tool import DEADLINE


class Calls(LocalJob):
    def ask(self, id, data=None):
        reply = bytearray(64)
        return reply[: self.worlds[2].rpc(1, id, data, reply)]

    def test_a_handlers_return_is_the_reply(self):
        server = self.worlds[1]
        server.set_handler(5, lambda call: b"%d %s" % (call.caller, call.data))
        self.assertEqual(self.ask(5, b"hello"), b"2 hello")
        server.set_handler(5, lambda call: None)
        self.assertEqual(self.ask(5), b"")
        server.set_handler(5, None)
        self.assertRaises(covey.RemoteError, self.ask, 5)

    def test_a_member_may_be_asked(self):
        reply = bytearray(1)
        self.worlds[1].set_handler(5, lambda call: bytes([call.member]))
        self.assertEqual((self.worlds[2].rpc_member(1, 5, None, reply), reply[0]), (1, 2))

    def test_a_handlers_failure_reaches_the_caller(self):
        for handler, text in (
            (lambda call: 1 / 0, "ZeroDivisionError: division by zero"),
            (lambda call: "text", "the reply is a <class 'str'>"),
            (lambda call: call.fail("not today"), "not today"),
            (lambda call: call.defer(), "dropped the call without an answer"),
        ):
            self.worlds[1].set_handler(1, handler)
            self.assertRaisesRegex(covey.RemoteError, text, self.ask, 1)

    def test_another_thread_may_answer_later(self):
        calls, reply = queue.SimpleQueue(), bytearray(5)
        self.worlds[1].set_handler(1, lambda call: (call.defer(), calls.put(call)))
        request = self.worlds[0].start.rpc(1, 1, b"kept", reply)
        call = calls.get(timeout=DEADLINE)
        self.assertFalse(request.test(0.01))
        call.reply(b"later")
        self.assertEqual((request.wait(), reply, call.data), (5, b"later", b"kept"))
        self.assertRaisesRegex(covey.ArgumentError, "answered already", call.reply)
        self.assertRaises(covey.TimedOutError, self.worlds[0].rpc, 1, 1, timeout=0.01)

    def test_concurrent_handlers_meet(self):
        both = threading.Barrier(2, timeout=DEADLINE)
        self.worlds[1].set_handler(1, lambda call: bytes(both.wait()), concurrent=True)
        requests = [self.worlds[0].start.rpc(1, 1, None, bytearray(1)) for _ in range(2)]
        self.assertEqual(sorted(covey.wait_all(requests)), [0, 1])

    def test_a_handler_cannot_make_the_last_close(self):
        self.worlds[1].set_handler(1, lambda call: self.worlds[1].close())
        self.assertRaisesRegex(covey.RemoteError, "cannot close", self.ask, 1)
        self.assertFalse(self.worlds[1].closed)


class Regions(LocalJob):
    def test_put_and_get(self):
        owner, peer, _ = self.worlds
        region, result = values(0, 10), numpy.zeros(10, "float32")
        alive = weakref.ref(region)
        place = pickle.loads(pickle.dumps(owner.expose(region, write=True)))
        del region
        peer.put(values(1, 4), place.plus(24))
        peer.start.get(result, place).wait()
        same(result, numpy.concatenate([values(0, 6), values(1, 4)]))
        self.assertRaises(covey.RemoteError, peer.get, result, place.plus(4))
        self.assertRaises(covey.RemoteError, peer.put, b"x", owner.expose(b"constant"))
        self.assertRaisesRegex(covey.ArgumentError, "not a covey.Remote", peer.put, b"x", 3)

        owner.unexpose(place)
        self.assertIsNone(alive())
        self.assertRaises(covey.RemoteError, peer.get, result, place)


if __name__ == "__main__":
    unittest.main()
