"""A training step as a CUDA graph. Launching these small networks' kernels costs more than running them."""

from collections.abc import Callable

import torch

from slapline.training.lite.batches import Batch

Step = Callable[[Batch], dict[str, torch.Tensor]]


def replayed(step: Step) -> Step:
    """Records `step` once for each canvas. It must read nothing back to the host, and keep no tensor of its own."""
    recordings: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Batch, dict[str, torch.Tensor]]] = {}
    pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def record(batch: Batch) -> dict[str, torch.Tensor]:
        # A real step comes first, because cuDNN and the optimiser set themselves up on their first call.
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            losses = step(batch)
        graph, inputs = torch.cuda.CUDAGraph(), {key: value.clone() for key, value in batch.items()}
        # The loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            recordings[batch["overview"].shape] = graph, inputs, step(inputs)
        return losses

    def replay(batch: Batch) -> dict[str, torch.Tensor]:
        if batch["overview"].shape not in recordings:
            return record(batch)
        graph, inputs, losses = recordings[batch["overview"].shape]
        for key, value in batch.items():
            inputs[key].copy_(value)
        graph.replay()
        return {name: loss.clone() for name, loss in losses.items()}

    return replay
