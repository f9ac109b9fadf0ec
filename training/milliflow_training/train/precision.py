"""Where training may compute in bfloat16."""

import torch


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has instructions for it. Emulation is ten times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def autocast(device: torch.device, *, bfloat16: bool) -> torch.autocast:
    """Run dense layers in bfloat16, if that is asked for and the device has it."""
    return torch.autocast(device.type, torch.bfloat16, bfloat16 and has_bfloat16(device))
