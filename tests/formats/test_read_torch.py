"""torch modules, as objects, as ONNX exports and as state dicts, held against torch's own forward pass."""

import argparse

import numpy as np
import pytest

import pspace

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")


class Own(nn.Module):
    """A module with its own forward, which is a function of the input and of its parts."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def residual_block(x, first, norm, second, head):
    out = second(F.relu(norm(first(x)), inplace=True))
    out += x
    return head(F.adaptive_avg_pool2d(out.relu_(), 1).view(x.size(0), -1))


def writes_through_a_view(x, linear):
    y = linear(x)
    y[:, :2].clamp_(min=0)
    y[:, 3] = 2
    y.t()[2].mul_(3)
    return y


def two_heads(x, body, left, right):
    h = torch.relu(body((x - 0.5) / 0.3))
    return torch.cat([torch.max(left(h), right(h)).abs(), torch.min(-h[:, 1:3], 1 - x[:, :2]).clamp(max=0.1)], dim=1)


def mlp():
    return nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2))


def made(name):
    torch.manual_seed(0)
    module, shape = MODULES[name]()
    for buffer in module.buffers():
        if buffer.is_floating_point():
            buffer.uniform_(0.5, 2)
    return module, shape


MODULES = {
    "mlp": lambda: (mlp(), (3,)),
    "units": lambda: (
        nn.Sequential(
            *(nn.Linear(3, 5, bias=False), nn.BatchNorm1d(5), nn.LeakyReLU(), nn.Dropout(), nn.Linear(5, 5)),
            *(nn.PReLU(5), nn.LeakyReLU(0.3), nn.Hardtanh(-0.1, 0.2), nn.Linear(5, 2), nn.ReLU6()),
        ),
        (3,),
    ),
    "cnn": lambda: (
        nn.Sequential(
            *(nn.ZeroPad2d((1, 0, 0, 2)), nn.Conv2d(2, 4, 3, padding=1, groups=2, padding_mode="reflect"), nn.PReLU(4)),
            *(nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.AvgPool2d(2, padding=1), nn.Flatten(), nn.Linear(36, 2)),
        ),
        (2, 5, 6),
    ),
    "one-axis": lambda: (
        nn.Sequential(nn.Conv1d(2, 3, 2, padding="same"), nn.MaxPool1d(2), nn.AvgPool1d(2, 1), nn.Linear(3, 2)),
        (2, 8),
    ),
    "residual": lambda: (
        Own(residual_block, nn.Conv2d(2, 3, 3, padding=1), nn.BatchNorm2d(3), nn.Conv2d(3, 2, 1), nn.Linear(2, 2)),
        (2, 4, 4),
    ),
    "two-heads": lambda: (Own(two_heads, nn.Linear(3, 4), nn.Linear(4, 2), nn.Linear(4, 2)), (3,)),
    "maxout": lambda: (Own(lambda x, a: a(x).reshape(-1, 2, 3).permute(0, 2, 1).max(1)[0], nn.Linear(2, 6)), (2,)),
}
EXPORTED = list(MODULES)
MODULES |= {
    "in-place": lambda: (Own(writes_through_a_view, nn.Linear(3, 4)), (3,)),
    "unbatched": lambda: (Own(lambda x, a, b: b(a(x[0]).relu()), nn.Linear(3, 4, False), nn.Linear(4, 2)), (3,)),
    "vector-products": lambda: (Own(lambda x, a: (a.weight @ x[0]).relu() @ a.weight, nn.Linear(3, 4)), (3,)),
    "einsum": lambda: (Own(lambda x, a: torch.einsum("bi,oi->bo", x, a.weight).sum(1), nn.Linear(3, 4)), (3,)),
    "indexing": lambda: (Own(lambda x: torch.stack([x[:, [2, 0]].flip(1), *x.float().chunk(2, 1)]).amin(0)), (4,)),
    "adaptive": lambda: (
        Own(lambda x: F.adaptive_avg_pool2d(torch.maximum(x, torch.zeros_like(x)), (2, 3))),
        (1, 5, 4),
    ),
    "weight-norm": lambda: (nn.utils.parametrizations.weight_norm(nn.Linear(3, 2)), (3,)),
    "scripted": lambda: (torch.jit.script(mlp()), (3,)),
}


def assert_agrees(network, module, shape):
    for x in torch.randn(4, 1, *shape):
        theirs = module.eval()(x).detach().numpy().ravel()
        np.testing.assert_allclose(np.array(network(x.numpy().ravel()), float), theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", MODULES)
def test_modules(name):
    module, shape = made(name)
    assert_agrees(pspace.load(module, input_shape=shape), module, shape)


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("name", EXPORTED)
def test_exports_of_the_tracing_exporter(name, opset, tmp_path):
    module, shape = made(name)
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "opset_version": opset}
    torch.onnx.export(module, (torch.zeros(2, *shape),), tmp_path / "m.onnx", dynamo=False, **options)
    assert_agrees(pspace.load(tmp_path / "m.onnx"), module, shape)


def test_an_export_with_torchs_defaults(tmp_path):
    pytest.importorskip("onnxscript")
    module, shape = made("residual")
    torch.onnx.export(module.eval(), (torch.zeros(1, *shape),), tmp_path / "m.onnx")
    assert_agrees(pspace.load(tmp_path / "m.onnx"), module, shape)


def test_a_module_and_its_export_are_one_function_exactly(tmp_path):
    module, shape = made("units")
    torch.onnx.export(module, (torch.zeros(1, *shape),), tmp_path / "m.onnx", dynamo=False)
    ours, exported = pspace.load(module), pspace.load(tmp_path / "m.onnx")
    assert ours.shape == exported.shape
    assert all(ours(x) == exported(x) for x in torch.randn(9, 3).numpy())


def test_a_module_in_training_is_left_as_it_was():
    module, _ = made("units")
    module[1].eval()
    before = [part.training for part in module.modules()], str(module.state_dict())
    with torch.inference_mode():
        network = pspace.load(module)
    assert ([part.training for part in module.modules()], str(module.state_dict())) == before
    output = network([1, 2, 3])
    module[0].weight.data.zero_()
    assert network([1, 2, 3]) == output


def test_the_input_size_is_found_whatever_the_order_of_the_layers():
    module = Own(lambda x, last, first: last(first(x.view(-1, 3)).relu()), nn.Linear(6, 1), nn.Linear(3, 6))
    assert pspace.load(module).shape == (3, 6, 1)
    bottleneck = Own(lambda x, a, b: b(a(x - torch.ones(3)).relu()), nn.Linear(3, 1), nn.Linear(1, 2))
    assert pspace.load(bottleneck).shape == (3, 1, 2)
    with pytest.raises(pspace.NetworkError, match="input_shape="):
        pspace.load(made("cnn")[0])


@pytest.mark.parametrize(("last", "name"), [(nn.LogSoftmax(1), "LogSoftmax"), (nn.Sigmoid(), "Sigmoid")])
def test_a_last_squashing_function_is_set_aside(last, name):
    network = pspace.load(nn.Sequential(body := mlp(), last))
    assert network.set_aside == name
    assert_agrees(network, body, (3,))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (F.gelu, "calls gelu"),
        (lambda x: x * x, "not piecewise linear"),
        (lambda x: x.tanh() + 1, "from a Tanh"),
        (lambda x: x if x.sum() > 0 else -x, "branch on them"),
        (lambda x: x * x[0, 0].item(), "not supported"),
        (lambda x: x + torch.tensor(x.tolist()), "calls tolist"),
        (lambda x: x + torch.from_numpy(x.numpy()), "calls numpy"),
        (lambda x: x.long().float(), "not supported"),
        (lambda x: x + x.max(1)[1], "index of a maximum"),
        (lambda x: x.max(1), "index of a maximum"),
        (lambda x: torch.zeros(1, 2, dtype=int).copy_(x), "whole numbers"),
        (lambda x: x.view(torch.int32).float(), "bits of one type"),
        (lambda x: x + torch.tensor([x[0, 1], x[0, 0]]), "out of torch"),
        (lambda x: torch.empty(1, 3).index_copy_(1, torch.tensor([0, 2]), x), "never written"),
        (lambda x: torch.where(x > 1, x, 0), "may jump"),
        (lambda x: torch.where(x > 0, x.flip(1), 0), "may jump"),
        (lambda x: torch.where(x > 0, x + 1e-30, x), "may jump"),
        (lambda x: x + (x > 0), "comparison as a number"),
        (lambda x: x[x > 0], "mask depend on the input"),
        (lambda x: x * np.random.rand(), "random numbers"),
        (lambda x: x + torch.rand(2, generator=torch.Generator()), "random numbers"),
        (F.dropout, "random numbers"),
        (lambda x: x + torch.randn(2), "random numbers"),
        (lambda x: x.div(2, rounding_mode="floor"), "rounding"),
    ],
)
def test_what_is_not_piecewise_linear_is_refused(function, message):
    with pytest.raises(pspace.NetworkError, match=message):
        pspace.load(Own(function), input_shape=[2])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_state_dicts_and_checkpoints(dtype, tmp_path):
    from safetensors.torch import save_file

    module = mlp().to(dtype)
    optimizer = torch.optim.SGD(module.parameters(), momentum=0.9)
    module(torch.ones(3, dtype=dtype)).sum().backward()
    optimizer.step()
    state = module.state_dict()
    torch.save(state, tmp_path / "plain.pt")
    torch.save(state, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    torch.save({"epoch": 3, "optimizer": optimizer.state_dict(), "model": state}, tmp_path / "checkpoint.pt")
    save_file(state, tmp_path / "weights.safetensors")
    expected = pspace.load(module)([1, -2, 3])
    for source in (*tmp_path.iterdir(), state, list(module.parameters())):
        network = pspace.load(source, activation="relu")
        assert network([1, -2, 3]) == expected
        assert "assumed 3-4-4-2, with ReLU" in network.notes[0]


@pytest.mark.parametrize("name", ["best.pth.tar", "pytorch_model.bin", "epoch.3.PT"])
@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_with_numpy_numbers_and_arguments(name, zipped, tmp_path):
    module, arguments = mlp(), argparse.Namespace(rate=np.float32(0.1), folder=tmp_path)
    others = {"loss": np.float64(0.5), "epoch": np.int64(3), "curve": np.ones((2, 2)), "args": arguments}
    torch.save({**others, "state_dict": module.state_dict()}, tmp_path / name, _use_new_zipfile_serialization=zipped)
    allowed = torch.serialization.get_safe_globals()
    assert pspace.load(tmp_path / name, activation="relu")([1, 2, 3]) == pspace.load(module)([1, 2, 3])
    assert set(torch.serialization.get_safe_globals()) == set(allowed)


def test_a_file_never_runs_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Touch()}, tmp_path / "code.pt")
    torch.save(mlp(), tmp_path / "whole.pt")
    torch.jit.script(mlp()).save(tmp_path / "script.pt")
    torch.save({"args": argparse.Namespace(a=Touch()), "b": np.array([Touch()])}, tmp_path / "inside.pt")
    for name in ("code.pt", "inside.pt", "whole.pt", "script.pt"):
        with pytest.raises(pspace.NetworkError, match=r"state_dict\(\)"):
            pspace.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("name", "message"), [("units", "'1.running_mean' is not"), ("one-axis", "'0.weight' has")])
def test_bare_weights_of_other_layers_are_refused(name, message):
    with pytest.raises(pspace.NetworkError, match=message):
        pspace.load(made(name)[0].state_dict())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_from_training_serve_as_numbers(dtype):
    network, rows = pspace.build.example("max-min"), [[-1, 0.5], [0.25, 2]]
    given = torch.tensor(rows, dtype=dtype, requires_grad=True)
    assert pspace.box(given) == pspace.box(rows)
    assert pspace.through(given) == pspace.through(rows)
    assert pspace.ball(given, given[0, 1]) == pspace.ball([*rows[0], *rows[1]], 0.5)
    assert pspace.polyhedron(given, given[:, :1]) == pspace.polyhedron(rows, [-1, 0.25])
    assert pspace.region_at(network, given[:1]) == pspace.region_at(network, rows[0])
    assert network(given[1]) == network(rows[1])


def test_a_single_number_serves_as_a_shape():
    assert pspace.load(torch.nn.Linear(4, 2), input_shape=4).shape == (4, 2)
