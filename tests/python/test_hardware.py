"""Registered memory, and the list of RDMA devices."""

import mmap
import unittest
import weakref

import covey
import numpy
from rig import RANKS, LocalJob, on_every_rank, same, values


class Registered(LocalJob):
    @on_every_rank
    def test_allocated_memory_outlives_the_job(self, world):
        world.alloc(0)
        mine = numpy.frombuffer(world.alloc(4000), "float32")
        self.assertEqual((mine.ctypes.data % mmap.PAGESIZE, mine.any()), (0, False))
        mine += values(world.rank, 1000)
        world.allreduce(mine)
        world.close()
        same(mine, sum(values(rank, 1000) for rank in range(RANKS)))

    def test_a_registered_array_is_held(self):
        world, data = self.worlds[0], values(0, 1000)
        alive = weakref.ref(data)
        world.register(data)
        world.register(data)
        del data
        world.unregister(alive())
        self.assertIsNotNone(alive())
        world.unregister(alive())
        self.assertIsNone(alive())

    def test_the_devices_agree_with_what_is_available(self):
        try:
            usable = [port for port in covey.rdma_devices() if not port.problem]
        except covey.SystemFailureError:
            usable = []
        self.assertEqual(covey.rdma_available(), bool(usable))


if __name__ == "__main__":
    unittest.main()
