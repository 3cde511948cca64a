"""The order of the backend's calls on CUDA's streams: with test doubles, and on a GPU if any.

The doubles are host tensors that claim to be on a GPU, and streams that keep a diary.
"""

import contextlib
import os
import types
import unittest
from unittest import mock

import covey
import test_torch_calls
import torch
import torch.distributed as dist
from torch_rig import Forks, needs_gpu, on_ranks, same, values

DEVICE = torch.device("cuda", 3)


class FakeCudaTensor(torch.Tensor):
    is_cpu, is_cuda, device = False, True, DEVICE
    diary = []

    def new_empty(self, shape):
        return on_device(super().new_empty(shape))

    def copy_(self, source):
        self.diary.append(f"copy on {torch.cuda.current_stream(DEVICE).cuda_stream}")
        return super().copy_(source)


class FakeCuda(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.diary = FakeCudaTensor.diary
        self.current, self.coveys = self.stream(0), 0
        allreduce = covey._core.allreduce

        def noted_allreduce(*arguments):
            self.diary.append(f"allreduce after {self.coveys}")
            return allreduce(*arguments)

        for owner, name, double in (
            (torch.cuda, "current_stream", lambda _: self.current),
            (torch.cuda, "stream", self.on),
            (covey.Comm, "attach_cuda", lambda _, index: self.diary.append(f"attach {index}")),
            (covey, "set_stream", self.set_stream),
            (covey._core, "allreduce", noted_allreduce),
        ):
            self.enter_context(mock.patch.object(owner, name, double))

    def stream(self, handle):
        return types.SimpleNamespace(
            cuda_stream=handle,
            record_event=lambda: f"an event of {handle}",
            wait_event=lambda event: self.diary.append(f"{handle} waits for {event}"),
        )

    @contextlib.contextmanager
    def on(self, stream):
        outer, self.current = self.current, stream
        yield
        self.current = outer

    def set_stream(self, handle):
        previous, self.coveys = self.coveys, handle
        return previous


def on_device(tensor):
    return tensor.as_subclass(FakeCudaTensor)


class Streams(Forks):
    @on_ranks(2)
    def test_a_call_follows_the_current_stream(self, rank):
        with FakeCuda() as cuda, cuda.on(cuda.stream(7)):
            dist.all_reduce(on_device(tensor := values(rank, 9)))
        self.assertEqual((cuda.diary, cuda.coveys), (["attach 3", "allreduce after 7"], 0))
        same(tensor, values(0, 9) + values(1, 9))

    @on_ranks(2)
    def test_staged_copies_are_on_the_callers_stream_and_the_waiters_follows(self, rank):
        tensor = values(rank, 4, 5).t()
        with FakeCuda() as cuda:
            with cuda.on(cuda.stream(7)):
                work = dist.all_reduce(on_device(tensor), async_op=True)
            self.assertEqual(cuda.diary, ["attach 3", "copy on 7", "allreduce after 7"])
            with cuda.on(cuda.stream(8)):
                work.wait()
        self.assertEqual(cuda.diary[3:], ["copy on 7", "8 waits for an event of 7"])
        same(tensor, (values(0, 4, 5) + values(1, 4, 5)).t())

    @on_ranks(1)
    def test_a_missing_driver_or_device_is_named(self, _):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        with self.assertRaisesRegex(covey.ArgumentError, "cannot use cuda:3: .*CUDA"):
            dist.all_reduce(on_device(torch.ones(3)))


@needs_gpu
class CollectivesOnAGpu(test_torch_calls.Collectives):
    default_device = "cuda"


@needs_gpu
class MessagesOnAGpu(test_torch_calls.Messages):
    default_device = "cuda"


@needs_gpu
class OnAGpu(Forks):
    @on_ranks(2)
    def test_ddp_averages_the_gradients(self, rank):
        def gradient(model, seed):
            model.zero_grad()
            model(values(seed, 4, 300).cuda()).sum().backward()
            return next(model.parameters()).grad.clone()

        model = torch.nn.Linear(300, 2000).cuda()
        expected = (gradient(model, 0) + gradient(model, 1)) / 2
        wrapped = torch.nn.parallel.DistributedDataParallel(model)
        for _ in range(3):
            same(gradient(wrapped, rank), expected)

    @on_ranks(2)
    def test_calls_follow_a_busy_stream(self, rank):
        expected = values(0, 1000, 999) + values(1, 1000, 999)
        for lay_out in torch.Tensor.detach, torch.t:
            with torch.cuda.stream(torch.cuda.Stream()):
                source = values(rank, 1000, 999).cuda()
                tensor = torch.zeros_like(source)
                torch.cuda._sleep(200_000_000)
                future = dist.all_reduce(lay_out(tensor.copy_(source)), async_op=True).get_future()
            future.wait()
            same(tensor.cpu(), expected)

    def test_the_package_takes_a_tensor_by_dlpack(self):
        def both_ranks(_):
            worlds = covey.init_local(2)
            sources = [values(rank, 1000, 999).cuda() for rank in range(2)]
            tensors = [torch.zeros_like(source) for source in sources]
            with torch.cuda.stream(stream := torch.cuda.Stream()):
                stream.wait_stream(torch.cuda.default_stream())
                torch.cuda._sleep(200_000_000)
                covey.set_stream(stream.cuda_stream)
                requests = [
                    world.start.allreduce(tensor.copy_(source))
                    for world, tensor, source in zip(worlds, tensors, sources)
                ]
            for request, tensor in zip(requests, tensors):
                request.wait()
                same(tensor, sources[0] + sources[1])

        self.run_ranks(1, both_ranks)


if __name__ == "__main__":
    unittest.main()
