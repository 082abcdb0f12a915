import torch


def has_fast_bfloat16(device: torch.device) -> bool:
    """Where bfloat16 is emulated, float32 is several times faster."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
