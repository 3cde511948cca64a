"""Registered memory, the list of RDMA devices, and arrays on the gpu suite's fake CUDA devices."""

import ctypes
import mmap
import unittest
import weakref

import covey
import numpy
from rig import RANKS, LocalJob, on_every_rank, same, values

from support.tool import BUILD

FAKE_DRIVER = BUILD / "tests/doubles/fake_cuda/libcuda.so.1"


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


class FakeCudaArray:
    """A test double: floats on a fake device, which fault if the processor touches them."""

    def __init__(self, driver, device, contents):
        driver.fake_allocate.restype = driver.fake_backing.restype = ctypes.c_void_p
        nbytes = ctypes.c_size_t(contents.nbytes)
        self.device, self.address = device, driver.fake_allocate(device, nbytes)
        floats = ctypes.c_float * len(contents)
        backing = driver.fake_backing(ctypes.c_void_p(self.address), nbytes)
        self.contents = numpy.frombuffer(floats.from_address(backing), "float32")
        self.contents[:] = contents
        self._untouchable = numpy.frombuffer(floats.from_address(self.address), "float32")

    def __dlpack__(self):
        capsule = self._untouchable.__dlpack__()
        opener = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = opener(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        cuda = 2
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = cuda, self.device
        return capsule


@unittest.skipUnless(FAKE_DRIVER.exists(), "the fake driver needs the CUDA toolkit to build")
class OnDevices(LocalJob):
    @classmethod
    def setUpClass(cls):
        cls.driver = ctypes.CDLL(str(FAKE_DRIVER))

    @on_every_rank
    def test_dlpack_attaches_the_arrays_device(self, world):
        mine = FakeCudaArray(self.driver, world.rank, values(world.rank, 1000))
        world.allreduce(mine)
        same(mine.contents, sum(values(rank, 1000) for rank in range(RANKS)))
        self.assertRaises(covey.ArgumentError, world.attach_cuda, world.rank + 1)
        for call in world.expose, lambda data: world.rpc(0, 1, data):
            self.assertRaisesRegex(covey.ArgumentError, "host memory only", call, mine)

    def test_a_send_waits_for_the_threads_stream(self):
        first, second, _ = self.worlds
        mine, fresh = (FakeCudaArray(self.driver, 0, values(seed, 10)) for seed in (1, 0))
        result = numpy.zeros(10, "float32")
        self.driver.fake_side_stream.restype = ctypes.c_void_p
        stream = self.driver.fake_side_stream(0)
        self.driver.fake_stream_hold(ctypes.c_void_p(stream), True)
        self.driver.fake_copy(*map(ctypes.c_void_p, (stream, mine.address, fresh.address, 40)))
        first.attach_cuda(0)
        self.assertEqual(covey.set_stream(stream), 0)
        first.start.send(covey.Memory(mine.address, 10, covey.DType.F32, mine), 1)
        self.assertEqual(covey.set_stream(None), stream)
        receiving = second.start.recv(result)
        self.assertFalse(receiving.test(0.05))
        self.driver.fake_stream_hold(ctypes.c_void_p(stream), False)
        receiving.wait()
        same(result, values(0, 10))


if __name__ == "__main__":
    unittest.main()
