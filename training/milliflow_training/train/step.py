"""One training step, which never waits for a GPU, and its capture as a CUDA graph."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from milliflow_training.train.distributed import Distributed
from milliflow_training.train.task import Tensors, TrainingTask

_EAGER_STEPS = 3  # PyTorch asks for a few before a capture, in which it makes its lazy state.


class TrainingStep:
    """Whatever changes from step to step is in a tensor, where a replayed graph reads it anew."""

    def __init__(self, task: TrainingTask[Any], distributed: Distributed) -> None:
        self._task, self._distributed = task, distributed
        self._loss_sum, self._average_weight = torch.zeros(2, device=distributed.device)
        self._count = 0
        captures = task.capturable and distributed.device.type == "cuda"
        self._run = CapturedStep(self._update) if captures else self._update

    def __call__(self, batch: Any, step: int, learning_rate: float) -> None:
        self._task.optimizer.learning_rate.fill_(learning_rate)
        # Early in a run the average follows faster, so that it soon forgets the first weights.
        self._average_weight.fill_(max(self._task.average_weight or 0.0, 10 / (step + 9)))
        self._run(batch)
        self._count += 1

    def take_mean_loss(self) -> float:
        """Over all processes, and the steps since the last call. This does wait for the GPU."""
        mean = self._distributed.mean(self._loss_sum).item() / self._count
        self._loss_sum.zero_()
        self._count = 0
        return mean

    def _update(self, batch: Any) -> None:
        task = self._task
        task.network.zero_grad()
        loss = task.loss(batch)
        loss.backward()
        parameters = list(task.network.parameters())
        with torch.no_grad():
            self._distributed.average([item.grad for item in parameters if item.grad is not None])
            if task.max_gradient_norm is not None:
                nn.utils.clip_grad_norm_(parameters, task.max_gradient_norm, foreach=True)
            task.optimizer.step()
            if task.average_weight is not None:
                for mean, now in zip(task.eval_model.parameters(), parameters, strict=True):
                    mean.lerp_(now, self._average_weight)
            self._loss_sum += loss


class CapturedStep:
    """Runs `update` as a CUDA graph, with one graph for each shape of batch."""

    def __init__(self, update: Callable[[Tensors], None]) -> None:
        self._update, self._stream = update, torch.cuda.Stream()
        self._eager_steps: Counter[tuple[torch.Size, ...]] = Counter()
        self._graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Tensors]] = {}

    def __call__(self, batch: Tensors) -> None:
        shapes = tuple(tensor.shape for tensor in batch.values())
        if self._eager_steps[shapes] < _EAGER_STEPS:
            self._eager_steps[shapes] += 1
            self._run_eagerly(batch)
            return
        if shapes not in self._graphs:
            self._graphs[shapes] = self._capture(batch)
        graph, inputs = self._graphs[shapes]
        for name, tensor in batch.items():
            inputs[name].copy_(tensor)
        graph.replay()

    def _run_eagerly(self, batch: Tensors) -> None:
        """On the stream that will be captured."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            self._update(batch)
        torch.cuda.synchronize()

    def _capture(self, batch: Tensors) -> tuple[torch.cuda.CUDAGraph, Tensors]:
        graph, inputs = torch.cuda.CUDAGraph(), {name: item.clone() for name, item in batch.items()}
        # The loader's thread pins memory meanwhile, which the default mode forbids.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            self._update(inputs)
        return graph, inputs
