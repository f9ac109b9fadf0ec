import pytest
import torch

from milliflow_training.train import optimizer, precision


@pytest.mark.parametrize("shape", [(32, 64), (96, 32)])
@pytest.mark.parametrize("bfloat16", [True, False])
def test_muon_takes_the_steps_of_pytorchs(monkeypatch, shape, bfloat16):
    monkeypatch.setattr(optimizer, "has_bfloat16", lambda _: bfloat16)
    start, *gradients = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0))
    ours, theirs = start.clone(), start.clone()
    tested = optimizer.Optimizer(optimizer.Muon([ours], 0.1))
    tested.learning_rate.fill_(0.01)
    peer = torch.optim.Muon([theirs], 0.01, 0.1, adjust_lr_fn="match_rms_adamw")
    for gradient in gradients:
        ours.grad = theirs.grad = gradient
        tested.step()
        peer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()


@pytest.mark.parametrize("present", [True, False, None])
def test_bfloat16_is_used_only_where_the_processor_is_known_to_have_it(monkeypatch, present):
    monkeypatch.setattr(precision, "has_bfloat16", precision.has_bfloat16.__wrapped__)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": present}, False)
    if present is None:
        monkeypatch.delattr(torch.cpu, "get_capabilities")
    with precision.autocast(torch.device("cpu"), bfloat16=True):
        product = torch.eye(2) @ torch.eye(2)
    assert product.dtype == (torch.bfloat16 if present else torch.float32)
