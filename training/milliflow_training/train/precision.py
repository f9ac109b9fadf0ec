"""Where training may compute in bfloat16."""

import functools

import torch


@functools.cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has instructions for it. Emulation is ten times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # PyTorch before 2.11 cannot say, and then trains in float32.
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def autocast(device: torch.device, *, bfloat16: bool) -> torch.autocast:
    """Run dense layers in bfloat16, if that is asked for and the device has it."""
    enabled = bfloat16 and has_bfloat16(device)
    # A CUDA graph cannot be captured with the cache of converted weights.
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)
