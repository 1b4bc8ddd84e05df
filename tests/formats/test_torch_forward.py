"""Writes, choices and other operators in a module's forward, the check against it, and what loading leaves behind."""

import copy
import ctypes
from fractions import Fraction

import numpy as np
import pytest

import pspace

torch = pytest.importorskip("torch")
from test_read_torch import Own, assert_agrees, mlp  # noqa: E402

nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")

NAMES = {"torch": torch, "F": F, "mask": torch.tensor([[True, False, True, False]]), "picks": torch.tensor([3, 0])}
TARGETS = ["x.clone()", "torch.zeros_like(x)", "x.new_ones(1, 4)", "torch.arange(12.0).view(1, 4, 3)[..., 1]", "x"]
WRITES = [
    "y[:, :2] = h[:, 2:]",
    "y[..., 0] = h[:, 1]; y[0, 3] = 2.5",
    "y[:, [2, 0]] = h[:, :2]",
    "y[mask] = h[0, :2]",
    "y[mask] = -1; y[:, 1] = h[:, 0]",
    "y[:, [1, 3]] += h[:, :2]",
    "y.copy_(h)",
    "y.data = h",
    "y.data = h; h.mul_(2)",
    "y.data[:, 1:].copy_(h[:, :3])",
    "y.detach().t()[::2].add_(h.t()[:2]).relu_()",
    "view = y[:, 1:]; y += h; y = view * 2",
    "y.index_put_((torch.tensor([0]), picks), h[0, :2])",
    "y.index_put_((torch.tensor([0]), torch.tensor([1, 1, 2, 1])), h[0], accumulate=True)",
    "y.index_copy_(1, picks, h[:, :2]).index_fill_(1, picks[:1], 7)",
    "y.index_add_(1, torch.tensor([1, 1, 0, 1]), h, alpha=2)",
    "y.scatter_(1, picks[None], h).scatter_(1, picks[None, :1], 3)",
    "y.scatter_add_(1, torch.tensor([[2, 2, 0]]), h)",
    "y.add_(h).masked_fill_(mask, 0.1)",
    "y.masked_scatter_(mask, h)",
    "y.put_(picks, h[0, 1:3])",
    "y.sub_(h)[:, 1].zero_()",
    "y[:, :2].fill_(h[0, 3])",
    "torch.add(h, 1, out=y)",
    "y.set_(h)",
    "y = torch.where(mask, h, y)",
    "y = torch.empty(1, 4); y[:, ::2] = h[:, :2]; y[:, 1::2] = x[:, :2]",
    "y = torch.full((1, 4), -torch.inf); y[:] = h",
    "y = torch.cat([h, y], out=torch.empty(0))",
]
CHOICES = [
    "torch.where(x > 0, x, 0.0)",
    "torch.where(x >= 0, x, 0.125 * x)",
    "torch.where(x < 0, torch.zeros_like(x), x)",
    "torch.where(~(x <= 0), 3 * x, -x)",
    "torch.where(torch.zeros(4) < x, 0, x)",
    "torch.where(x > 0.5, 0.5, x)",
    "torch.where(x > x.flip(1), x, x.flip(1))",
    "torch.where((x > 0).t(), x.t(), x.t() / 4)",
    "x * (x > 0)",
    "(x > 0).float() * x",
    "x.masked_fill(x < 0, 0)",
    "(x.__setitem__(x < 0, 0), x)[1]",
    "F.threshold(x, 0.5, 0.5)",
]
IMAGES = [
    "F.interpolate(x, scale_factor=2)",
    "F.interpolate(x, size=(5, 3), mode='nearest-exact')",
    "F.interpolate(x, scale_factor=1.7, mode='bilinear')",
    "F.interpolate(x, size=(5, 2), mode='bilinear', align_corners=True)",
    "F.interpolate(x, size=(2, 3), mode='bilinear', antialias=True)",
    "F.interpolate(x, size=(2, 3), mode='bicubic', antialias=True)",
    "F.interpolate(x, scale_factor=2, mode='bicubic')",
    "F.interpolate(x[0], size=7, mode='linear')",
    "F.interpolate(x[None], scale_factor=2, mode='trilinear')",
    "F.pixel_shuffle(x, 2)",
    "F.hardsigmoid(4 * x)",
    "x.cumsum(2)",
    "torch.lerp(x, x.flip(3), 0.25).addcmul(x, torch.arange(4.0), value=2)",
    "torch.einsum('bchw,wk->bkc', x, torch.arange(8.0).view(4, 2))",
]


def running(code):
    def forward(x):
        exec(code, names := NAMES | {"x": x})
        return names["y"]

    return Own(forward)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("write", WRITES)
def test_writes(write, target):
    module = running(f"h = x.relu() - x.flip(1); y = {target}; {write}")
    network = pspace.load(module, input_shape=4)
    for x in torch.randn(4, 1, 4, generator=torch.Generator().manual_seed(0)):
        np.testing.assert_allclose(np.array(network(x), float), module(x.clone()).ravel(), atol=1e-5)


@pytest.mark.parametrize("choice", CHOICES)
def test_a_choice_by_sign_is_a_neuron(choice):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(2, 4), running(f"y = {choice}"), nn.Flatten(0), nn.Linear(4, 4), nn.ReLU())
    network = pspace.load(module, input_shape=2)
    assert network.shape == (2, 4, 4, 4)
    assert_agrees(network, module, (2,))


def test_a_leaky_relu_by_where_is_the_same_network():
    first, last = nn.Linear(2, 4), nn.Linear(4, 1)
    ours, theirs = (
        pspace.load(nn.Sequential(first, unit, last)) for unit in (running(f"y = {CHOICES[1]}"), nn.LeakyReLU(0.125))
    )
    assert ours.hidden[0].slopes == theirs.hidden[0].slopes
    assert pspace.equivalent(ours, theirs).answer


@pytest.mark.parametrize("operator", IMAGES)
def test_linear_operators_on_images(operator):
    module = running(f"y = {operator}")
    assert_agrees(pspace.load(module, input_shape=(4, 3, 4)), module, (4, 3, 4))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_transposed_convolutions(rank):
    layer = getattr(nn, f"ConvTranspose{rank}d")(2, 4, 3, stride=2, padding=1, output_padding=1, groups=2, dilation=2)
    assert_agrees(pspace.load(layer, input_shape=(shape := (2, *[3] * rank))), layer, shape)


def test_a_linear_operator_that_is_not_read_is_not_called_nonlinear():
    with pytest.raises(pspace.NetworkError, match="not supported") as refusal:
        pspace.load(Own(lambda x: torch.fft.rfft(x).real), input_shape=4)
    assert "piecewise" not in str(refusal.value)


def behind_torchs_back(x):
    y = x.clone()
    ctypes.memset(y.data_ptr(), 0, y.element_size())
    return y


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        self.calls += 1
        return x * self.calls


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("last", [nn.Identity(), nn.Softmax(1)])
@pytest.mark.parametrize("part", [lambda: Own(behind_torchs_back), Counting])
def test_what_the_tracing_misses_is_refused(part, last, dtype):
    torch.manual_seed(0)
    with pytest.raises(pspace.NetworkError, match="differs from its own forward"):
        pspace.load(nn.Sequential(nn.Linear(3, 3), part(), nn.Linear(3, 2), last).to(dtype))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("depth", "gain"), [(60, 2.5), (3, 1e3), (8, 1e4), (8, 1e-3)])
def test_rounding_is_no_cause_for_refusal(depth, gain, dtype):
    torch.manual_seed(depth)
    layers = [nn.Linear(8, 8) for _ in range(depth)]
    for layer in layers:
        layer.weight.data *= gain
    cancelling = Own(lambda x: (x + 1000) - 1000)
    module = nn.Sequential(cancelling, *(part for layer in layers for part in (layer, nn.ReLU())), nn.Softmax(1))
    assert pspace.load(module.to(dtype)).neurons == 8 * depth


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_a_clip_of_huge_numbers_is_no_cause_for_refusal(dtype):
    module = nn.Sequential(nn.Linear(2, 8), Own(lambda x: (1e20 * x).clamp(0.1, 6)))
    assert pspace.load(module.to(dtype)).shape == (2, 16, 8)


class LowRank(nn.Linear):
    """It merges its update into its weight for evaluation, and takes it out again, not exactly, for training."""

    def __init__(self):
        super().__init__(3, 3)
        self.update, self.merged, self.seen = nn.Parameter(100 * torch.randn(3, 3)), False, []

    def train(self, mode=True):
        if self.merged == mode:
            self.weight.data += -self.update if mode else self.update
            self.bias.data = self.bias.data + (-1 if mode else 1)
            self.merged = not mode
            self.update.requires_grad_(mode)
            torch.rand(1)
        return super().train(mode)

    def forward(self, x):
        self.seen.append(x)
        self.last = super().forward(x)
        return self.last if self.merged else self.last + x @ self.update.T + 1


@pytest.mark.parametrize("last", [nn.ReLU(), nn.GELU(), Own(F.dropout), Counting()])
def test_loading_leaves_a_module_as_it_was_even_if_it_is_refused(last):
    module = nn.Sequential(layer := LowRank(), nn.BatchNorm1d(3), torch.jit.script(nn.Dropout()), last)
    loss = module(torch.randn(5, 3, requires_grad=True)).sum()

    def state():
        tensors = [(t.tolist(), t.data_ptr(), t.requires_grad) for t in (*module.parameters(), *module.buffers())]
        modes = [part.training for part in module.modules()]
        return tensors, modes, layer.merged, len(layer.seen), id(layer.last), torch.get_rng_state().tolist()

    before = state()
    if isinstance(last, nn.ReLU):
        pspace.load(module)
    else:
        with pytest.raises(pspace.NetworkError):
            pspace.load(module)
    assert state() == before
    if not isinstance(last, Counting):
        loss.backward()


def test_a_module_with_its_own_train_is_read_as_it_evaluates():
    module = LowRank()
    np.testing.assert_allclose(
        np.array(pspace.load(module)([1, 2, 3]), float),
        copy.deepcopy(module).eval()(torch.tensor([1.0, 2, 3])).detach(),
        rtol=1e-4,
    )


def test_a_buffer_of_the_module_serves_as_scratch_space():
    module = Own(lambda x, body: module.scratch.copy_(body(x)).relu(), mlp())
    module.register_buffer("scratch", torch.zeros(1, 2))
    network = pspace.load(module)
    assert not module.scratch.any()
    assert_agrees(network, module, (3,))


@pytest.mark.parametrize(
    ("dtype", "bits", "exponent"),
    [("float16", "int16", 24), ("bfloat16", "int16", 133), ("float32", "int32", 149), ("float64", "int64", 1074)],
)
def test_subnormal_weights_survive_flushing(dtype, bits, exponent, tmp_path):
    layer = nn.Linear(1, 1)
    layer.weight.data = torch.tensor([[3]], dtype=getattr(torch, bits)).view(getattr(torch, dtype))
    layer.bias.data = torch.tensor([1], dtype=getattr(torch, bits)).view(getattr(torch, dtype))
    torch.save(layer.state_dict(), tmp_path / "m.pt")
    torch.set_flush_denormal(True)
    try:
        networks = [pspace.load(source) for source in (layer, layer.state_dict(), tmp_path / "m.pt")]
    finally:
        torch.set_flush_denormal(False)
    assert {network([2]) for network in networks} == {(Fraction(7, 2**exponent),)}
