"""A decode step with random weights, and random artifacts of the sizes that training gives."""

from dataclasses import dataclass
from functools import partial
from itertools import count
from types import FunctionType
from weakref import WeakValueDictionary

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from editors.probe.detector import Probe
from editors.sites import block
from editors.truthx.autoencoder import AutoEncoder
from editors.truthx.editor import TruthX
from editors.tsv.modules import TsvDetector, TsvEditor
from editors.tuned.editor import Tuned
from editors.tuned.training import RANK, layers

HEAD = 128
GROUP = 4  # query heads for each key head


@dataclass(frozen=True)
class Shape:
    """Llama 3 8B's, by default."""

    width: int = 4096
    inner: int = 14336
    layers: int = 32
    vocabulary: int = 128256


def add_and_norm(hidden, residual, weight):
    total = hidden.float() + residual.float()
    return F.rms_norm(total, weight.shape).to(weight.dtype) * weight, total.to(weight.dtype)


def matrix(outputs, inputs):
    return torch.randn(outputs, inputs) * inputs**-0.5


_caches, _keys = WeakValueDictionary(), count()


def attention(q, newest, cache):
    keys, values = both = _caches[cache][:, : len(q)]
    both[:, :, :, -1] = newest.transpose(0, 1)
    # A group's heads pose as a sequence of queries, so that each key is read once.
    return F.scaled_dot_product_attention(q, keys, values).contiguous()


@torch.library.custom_op("benchmark::attend", mutates_args=())
def attend(q: Tensor, newest: Tensor, cache: int) -> Tensor:
    """Opaque to the compiler, and finds its cache by a key, as vLLM's attention does."""
    return attention(q, newest, cache)


attend.register_fake(lambda q, newest, cache: q.new_empty(q.shape))


class Attention(nn.Module):
    def __init__(self, shape, batch, context):
        super().__init__()
        self.heads = shape.width // HEAD // GROUP
        self.qkv = nn.Buffer(matrix(shape.width + 2 * self.heads * HEAD, shape.width))
        self.out = nn.Buffer(matrix(shape.width, shape.width))
        self.turn = nn.Buffer(torch.rand(2, HEAD))
        self.key = next(_keys)
        self.cache = _caches[self.key] = torch.randn(2, batch, self.heads, context, HEAD)

    def rotate(self, x):
        a, b = x.chunk(2, -1)
        return x * self.turn[0] + torch.cat([-b, a], -1) * self.turn[1]

    def forward(self, x):
        heads = F.linear(x, self.qkv).unflatten(1, (-1, HEAD))
        q, k, v = heads.split([GROUP * self.heads, self.heads, self.heads], 1)
        q, newest = self.rotate(q).unflatten(1, (-1, GROUP)), torch.stack([self.rotate(k), v], 1)
        return F.linear(attend(q, newest, self.key).flatten(1), self.out)


class Mlp(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.up = nn.Buffer(matrix(2 * shape.inner, shape.width))
        self.down = nn.Buffer(matrix(shape.width, shape.inner))

    def forward(self, x):
        gate, up = F.linear(x, self.up).chunk(2, -1)
        return F.linear(F.silu(gate) * up, self.down)


class Layer(nn.Module):
    def __init__(self, shape, batch, context):
        super().__init__()
        self.self_attn, self.mlp = Attention(shape, batch, context), Mlp(shape)
        self.norm = nn.Buffer(torch.ones(shape.width))

    def forward(self, hidden, residual):
        hidden, residual = add_and_norm(hidden, residual, self.norm)
        hidden, residual = add_and_norm(self.self_attn(hidden), residual, self.norm)
        return self.mlp(hidden), residual


class Decoder(nn.Module):
    """Laid out as vLLM's Llama is: merged projections, fused norms, and unsummed block outputs."""

    def __init__(self, shape, batch, context):
        super().__init__()
        self.model = nn.Module()
        self.model.layers = nn.ModuleList(Layer(shape, batch, context) for _ in range(shape.layers))
        self.embedding = torch.randn(shape.vocabulary, shape.width)
        self.norm = nn.Buffer(torch.ones(shape.width))
        self.head = nn.Buffer(matrix(shape.vocabulary, shape.width))

    @classmethod
    def on_gpu(cls, shape, batch, context, dtype=torch.bfloat16):
        torch.set_default_dtype(dtype)
        try:
            with torch.device("cuda"):
                return cls(shape, batch, context)
        finally:
            torch.set_default_dtype(torch.float32)

    def forward(self, tokens):
        hidden = self.embedding[tokens]
        residual = torch.zeros_like(hidden)
        for layer in self.model.layers:
            hidden, residual = layer(hidden, residual)
        return F.linear(add_and_norm(hidden, residual, self.norm)[0], self.head)

    def bytes_read(self, batch):
        """The weights and the cache: the least that a step must read."""
        caches = sum(layer.self_attn.cache[:, :batch].nbytes for layer in self.model.layers)
        return caches + sum(buffer.nbytes for buffer in self.buffers())


def compiled(model, tokens):
    """With the hooks that it has now, and vLLM's settings: traced once, whole, for any number of
    tokens, and never checked again."""
    # Compiled code is kept by code object, so each compilation needs its own.
    forward = FunctionType(Decoder.forward.__code__.replace(), globals())
    options = {
        "guard_filter_fn": lambda guards: [False] * len(guards),
        "enable_auto_functionalized_v2": False,
    }
    forward = torch.compile(forward, fullgraph=True, dynamic=False, options=options)
    tokens = tokens.clone()
    torch._dynamo.mark_dynamic(tokens, 0)
    forward(model, tokens)
    return partial(forward, model)


def captured(forward, tokens):
    forward(tokens)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        forward(tokens)
    return graph


def random_tuned(sites, width, rank=RANK):
    tensors = {
        "size": torch.tensor(0.4),
        "alpha": torch.tensor(0.8),
        "mean": 0.1 * torch.randn(width),
        "precision": 0.5 + torch.rand(width),
        **{f"up.{site}.weight": matrix(width, rank) for site in range(len(sites) - 1)},
    }
    for layer, outputs in {"gate": 1, "probe": 1, "down": rank}.items():
        tensors[f"{layer}.weight"] = matrix(outputs, width)
        tensors[f"{layer}.bias"] = torch.rand(outputs)
    return Tuned(sites, tensors)


def random_truthx(sites, width):
    tensors = {
        name: one + 0.1 * torch.randn_like(one) if one.ndim == 1 else one
        for name, one in AutoEncoder(width).state_dict().items()
    }
    tensors["means"] = 0.2 * torch.randn(len(sites), width)
    tensors["centres"] = torch.randn(len(sites), 2, width // 4) * width**-0.5
    return TruthX(sites, tensors | {"alpha": torch.tensor(0.2), "gated_alpha": torch.tensor(2.0)})


def random_tsv(sites, width):
    return TsvEditor(sites, {"vector": torch.randn(width), "alpha": torch.tensor(0.25)})


def random_artifacts(shape):
    """The editors and the detectors of a server with every method trained. Sites lie at the depths
    that they have in the shipped artifacts."""

    def at(*depths):
        return [block(int(depth * shape.layers)) for depth in depths]

    read, *written = layers(shape.layers)
    attention = [f"{block(layer)}.self_attn" for layer in written]
    calibrations = dict.fromkeys(["calibration", "token_calibration"], torch.ones(2))
    tsv_sites = [f"{at(0.47)[0]}.mlp", *at(0.67)]
    tsv = {
        "vector": torch.randn(shape.width),
        "prototypes": F.normalize(torch.randn(2, shape.width)),
    }
    detectors = {
        name: Probe(sites, {"weights": torch.randn(len(sites), shape.width, 2), **calibrations})
        for name, sites in {"probe": at(0.5, 0.6, 0.67, 0.74), "logistic": at(0.6)}.items()
    }
    detectors["tsv"] = TsvDetector(tsv_sites, tsv | calibrations)
    editors = {
        "tuned": random_tuned([block(read), *attention], shape.width),
        "truthx": random_truthx(attention, shape.width),
        "tsv": random_tsv(tsv_sites, shape.width),
        "detector:tsv": detectors["tsv"].steering(),
    }
    return editors, detectors
