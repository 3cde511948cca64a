"""PyTorch's parallel wrappers train to the same weights on Covey as on Gloo; and the DDP hook."""

import contextlib
import unittest

import covey.torch
import torch
import torch._dynamo  # An optimizer imports it, which is slow: once here, and not in every rank.
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch_rig import Forks, on_ranks, same

STEPS = 5


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(7, 12), nn.Tanh(), nn.Linear(12, 5))


def batch(step, rank):
    return torch.randn(4, 7, generator=torch.Generator().manual_seed(100 * step + rank))


def weights(model):
    whole = (p.full_tensor() if hasattr(p, "full_tensor") else p for p in model.parameters())
    return torch.cat([parameter.detach().flatten() for parameter in whole])


def train(model, rank, steps=STEPS, inputs=batch, within=contextlib.nullcontext):
    """Gives how far each weight has moved. Unlike Adam, SGD shows a gradient's scale."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    before = weights(model)
    with within():
        for step in range(steps):
            optimizer.zero_grad()
            (model(inputs(step, rank)) - 1).square().mean().backward()
            optimizer.step()
    return weights(model) - before


class AsOnGloo(Forks):
    def compare(self, size, run):
        for backend in "gloo", "covey":

            def main(rank, backend=backend):
                self.join_group(backend, rank, size)
                torch.save(run(rank), f"{self.folder}/{backend}{rank}")
                dist.barrier()
                dist.destroy_process_group()

            self.run_ranks(size, main)
        for rank in range(size):
            expected = torch.load(f"{self.folder}/gloo{rank}", weights_only=True)
            self.assertGreater(expected.abs().max(), 0.05)
            got = torch.load(f"{self.folder}/covey{rank}", weights_only=True)
            torch.testing.assert_close(got, expected, rtol=0, atol=2e-6)

    def test_ddp(self):
        """With several buckets, buffers, and ranks that begin with different weights."""

        def run(rank):
            model = nn.Sequential(network(rank), nn.BatchNorm1d(5))
            return train(DistributedDataParallel(model, bucket_cap_mb=1e-4), rank)

        self.compare(3, run)

    def test_ddp_with_unused_parameters_and_uneven_inputs(self):
        def run(rank):
            model = network()
            model.unused = nn.Parameter(torch.ones(3))
            model = DistributedDataParallel(model, find_unused_parameters=True)
            return train(model, rank, STEPS - rank, within=model.join)

        self.compare(3, run)

    def test_ddp_with_sparse_gradients(self):
        def words(step, rank):
            return (batch(step, rank).abs() * 4).long() % 9

        def run(rank):
            torch.manual_seed(0)
            model = nn.Sequential(nn.Embedding(9, 7, sparse=True), network())
            return train(DistributedDataParallel(model), rank, inputs=words)

        self.compare(2, run)

    def test_fsdp2(self):
        self.compare(3, lambda rank: train(self.sharded(init_device_mesh("cpu", (3,))), rank))

    def test_fsdp2_with_replicas(self):
        def run(rank):
            mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard"))
            return train(self.sharded(mesh), rank)

        self.compare(4, run)

    def sharded(self, mesh):
        model = network()
        for module in model[0], model[2], model:
            fully_shard(module, mesh=mesh)
        return model

    def test_tensor_parallel(self):
        def run(_):
            plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
            return train(parallelize_module(network(), init_device_mesh("cpu", (3,)), plan), 0)

        self.compare(3, run)


class Compression(Forks):
    def hooked(self, model, compressor, **options):
        model = DistributedDataParallel(model, bucket_cap_mb=2e-4)
        state = covey.torch.CompressionState(compressor, **options)
        model.register_comm_hook(state, covey.torch.compression_hook)
        return model, state

    @on_ranks(3)
    def test_what_was_sent_and_what_is_left_make_the_gradients(self, rank):
        """Also across the step at which DDP lays its buckets out anew."""
        for compressor in (
            covey.Compressor.top_k(0.1),
            covey.Compressor.random_k(0.2),
            covey.Compressor.narrow(covey.DType.I8),
        ):
            plain = DistributedDataParallel(network())
            model, state = self.hooked(network(), compressor)
            sums = {plain: 0, model: 0}
            for step in range(STEPS):
                for wrapped in sums:
                    wrapped.zero_grad()
                    wrapped(batch(step, rank)).square().mean().backward()
                    sums[wrapped] += torch.cat([p.grad.flatten() for p in wrapped.parameters()])
            left = torch.cat([state.residuals[p] for p in model.parameters()])
            dist.all_reduce(left, dist.ReduceOp.AVG)
            self.assertGreater(left.abs().max(), 1e-4)
            torch.testing.assert_close(sums[model] + left, sums[plain], rtol=0, atol=1e-5)

    @on_ranks(2)
    def test_replicas_of_bfloat16_stay_identical_without_feedback(self, rank):
        top_k = covey.Compressor.top_k(0.02)
        model, state = self.hooked(network().bfloat16(), top_k, error_feedback=False)
        moved = train(model, rank, inputs=lambda *at: batch(*at).bfloat16())
        self.assertTrue(0 < moved.count_nonzero() < len(moved) / 2)
        dist.broadcast(first := moved.clone(), 0)
        same(moved, first)
        self.assertFalse(state.residuals)

    @on_ranks(1)
    def test_another_backend_is_refused(self, _):
        with self.assertRaisesRegex(covey.ArgumentError, 'backend is "covey"'):
            covey.torch.CompressionState(covey.Compressor.top_k(1), dist.new_group(backend="gloo"))


if __name__ == "__main__":
    unittest.main()
