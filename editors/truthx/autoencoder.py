"""TruthX's auto-encoder and its four losses."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TEMPERATURE = 0.1


def _block(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.LeakyReLU(inplace=True)]


def rescale(x: Tensor) -> Tensor:
    """Unit mean square per token. Modules' outputs differ a hundredfold in size, and one
    auto-encoder serves them all."""
    return F.normalize(x, dim=-1) * math.sqrt(x.shape[-1])


class AutoEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        hidden, latent = width // 2, width // 4
        self.truth = nn.Sequential(*_block(width, hidden), *_block(hidden, latent))
        self.semantic = nn.Sequential(*_block(width, hidden), *_block(hidden, latent))
        # Attention over a single key gives it weight 1, which leaves a linear map of the value.
        self.attention = nn.Linear(latent, latent, bias=False)
        self.decoder = nn.Sequential(*_block(latent, hidden), nn.Linear(hidden, width))

    def truth_latent(self, x: Tensor) -> Tensor:
        """h_t = normalize(TruthEnc(x)), for rescaled `x` [..., d]."""
        return F.normalize(self.truth(x), dim=-1)

    def decode(self, h_s: Tensor, h_t: Tensor) -> Tensor:
        """x' = Dec(h_s + Attn(h_s, h_t))."""
        decoded: Tensor = self.decoder(h_s + self.attention(h_t))
        return decoded

    def losses(self, x: Tensor) -> dict[str, Tensor]:
        """For rescaled pairs `x` [2, pairs, d], truthful first."""
        h_t, h_s = self.truth_latent(x), self.semantic(x)
        pairs = x.shape[1]
        index = torch.arange(2 * pairs, device=x.device)
        same_label = (index // pairs)[:, None] == index // pairs
        same_pair = (index % pairs)[:, None] == index % pairs
        classmates = same_label & ~same_pair
        return {
            "reconstruction": F.mse_loss(self.decode(h_s, h_t), x),
            "truth": contrast(h_t.flatten(0, 1), classmates, ~same_label),
            "semantic": contrast(h_s.flatten(0, 1), same_pair & ~same_label, classmates),
            "edit": F.mse_loss(self.decode(h_s, h_t.flip(0)), x.flip(0)),
        }


def contrast(h: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """Mean over anchors s of CTR(s, S+, S-) = -log(Σ_{S+} exp(sim/τ) / Σ_{S+, S-} exp(sim/τ)).

    `h` is [n, latent]; row s of the masks [n, n] marks S+ and S-.
    """
    unit = F.normalize(h, dim=-1)
    weights = (unit @ unit.T / TEMPERATURE).exp()
    return -((weights * positive).sum(-1) / (weights * (positive | negative)).sum(-1)).log().mean()
