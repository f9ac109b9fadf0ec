"""CUDA graphs, without a GPU. A trace by `make_fx` has the same two limits as a capture: it
refuses to read a tensor's value, and it keeps every Python value as it was when traced."""

import contextlib
from itertools import islice

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from milliflow_training.train.distributed import Distributed
from milliflow_training.train.edge import task as edge_task
from milliflow_training.train.kinds import kind_of, make_recipe
from milliflow_training.train.step import CapturedStep, TrainingStep
from tests.training import exercise


def edge(data):
    return {
        "data": [{"path": str(data)}],
        "simulation": {},
        "network": {
            "points": 12,
            "width": 32,
            "summary": 32,
            "hidden": 32,
            "posture": True,
            "fall": True,
        },
        "schedule": {
            "steps": 50,
            "clips": 2,
            "clip_frames": 3,
            "points": 8,
            "checkpoint_steps": 12,
        },
    }


def detector(_):
    return {
        "network": {"kind": "detector", "width": 32, "hidden": 32, "blocks": 1},
        "scenes": {"seconds": 2, "per_round": 8},
        "schedule": {"steps": 50, "frames": 4},
    }


class TracedGraph:
    def __init__(self, update, inputs, state):
        """Tracing runs the step, which a capture does not, so `state` is put back."""
        before = [tensor.detach().clone() for tensor in state]
        self._traced, self._inputs = make_fx(lambda batch: update(batch))(inputs), inputs
        with torch.no_grad():
            for tensor, value in zip(state, before, strict=True):
                tensor.copy_(value)

    @torch.no_grad()
    def replay(self):
        self._traced(self._inputs)


@pytest.mark.parametrize("values", [edge, detector])
def test_a_replayed_step_learns_what_an_eager_one_does(tmp_path, monkeypatch, values):
    exercise.write(tmp_path)
    recipe = make_recipe({"name": "a"} | values(tmp_path / "data"), "a test")
    monkeypatch.setattr(edge_task, "_packs", lambda _: False)
    for name in ("Stream", "synchronize", "stream"):
        monkeypatch.setattr(torch.cuda, name, contextlib.nullcontext)
    results, graphs = [], []
    for captured in (False, True):
        torch.manual_seed(0)
        task = kind_of(recipe).task(recipe, None, Distributed())
        step = TrainingStep(task, Distributed())

        def capture(self, batch, task=task, step=step):
            state = [*task.network.parameters(), *task.eval_model.parameters(), step._loss_sum]
            state += [
                *task.optimizer.tensors().values(),
                *getattr(task, "_state_from_slots", {}).values(),
            ]
            inputs = {name: tensor.clone() for name, tensor in batch.items()}
            graphs.append(TracedGraph(self._update, inputs, state))
            return graphs[-1], inputs

        if captured:
            monkeypatch.setattr(CapturedStep, "_capture", capture)
            step._run = CapturedStep(step._update)
        for number, batch in enumerate(islice(task.batches(0), 50), 1):
            step(batch, number, task.learning_rate(number, 0))
        results.append((step.take_mean_loss(), task.eval_model.state_dict()))
    assert len(graphs) == (2 if values is edge else 1)
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)
