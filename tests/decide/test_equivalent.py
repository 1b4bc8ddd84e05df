import numpy as np
import pytest
from gmpy2 import mpq
from networks import KINDS, random_layers, random_network
from questions import live_weights, nudged, pruned, shuffled, tangled_network

import pspace
from pspace import Network, build
from pspace.decide import OpenQuestionError, equivalence
from pspace.exact.matrix import Matrix
from pspace.model.problem import Problem

network_of = Network.from_layers
DOMAINS = {
    "everywhere": None,
    "box": pspace.box([(-1, 1)]),
    "corner": pspace.box([("1/2", 1), (0, "inf")]),
    "pinned": pspace.box([(-2, 2), (1, 1)]),
    "point": pspace.box([(0, 0)]),
    "triangle": pspace.polyhedron([[-1, 0], [0, -1], [1, 1]], [0, 0, 2]),
    "diagonal": pspace.polyhedron([[1, -1], [-1, 1]], [0, 0]),
    "segment": pspace.through([(-1, 2), (1, 1)]),
}


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.setattr(equivalence, "Stream", None)


@pytest.fixture(params=["hunting", "exact"])
def either_way(request, monkeypatch):
    """Also with no lucky points, so that the exact steps alone must find a witness."""
    if request.param == "exact":
        monkeypatch.setattr(equivalence, "FIRST_POINTS", 0)
        monkeypatch.setattr(equivalence.CounterexampleSearch, "_nonzero", lambda _, on: np.zeros(on.shape[1], bool))


def assert_differ(first, second, domain=None):
    found = pspace.equivalent(first, second, domain=domain)
    assert found.answer is False
    assert found.outputs == (first(found.witness), second(found.witness))
    assert found.outputs[0] != found.outputs[1]
    Problem(first, domain).hull.coordinates(found.witness)  # raises outside the domain


def same_on_every_region(first, second, domain):
    """The oracle: with both networks' outputs side by side, the two halves of each region's function are equal."""
    layers = [(np.vstack([first[0][0], second[0][0]]), np.hstack([first[0][1], second[0][1]]))]
    for (ours, our_biases), (theirs, their_biases) in zip(first[1:], second[1:], strict=True):
        zeros = np.zeros((len(ours), theirs.shape[1])), np.zeros((len(theirs), ours.shape[1]))
        layers.append((np.block([[ours, zeros[0]], [zeros[1], theirs]]), np.hstack([our_biases, their_biases])))
    functions = (region.function for region in pspace.regions(network_of(layers), domain=domain, engine="reference"))
    return all(weights[0] == weights[1] and biases[0] == biases[1] for weights, biases in functions)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("name", DOMAINS)
def test_small_changes_against_every_region(name):
    answers = set()
    for seed in range(30):
        generator = np.random.default_rng(seed)
        layers = random_layers((2, *[3] * (1 + seed % 3), 1), seed, ["ternary", "pruned", "random"][seed // 3 % 3])
        changed = [(weights.copy(), biases.copy()) for weights, biases in layers]
        for _ in range(1 + seed % 2):
            array = changed[generator.integers(len(layers))][int(seed % 5 == 0)]
            array.flat[generator.integers(array.size)] += generator.choice([-1, 2.0**-30])
        changed = shuffled(changed, seed, [0.5, 1, 4])
        answers.add(same := same_on_every_region(layers, changed, DOMAINS[name]))
        if same:
            assert pspace.equivalent(network_of(layers), network_of(changed), domain=DOMAINS[name])
        else:
            assert_differ(network_of(layers), network_of(changed), DOMAINS[name])
    assert answers == {True, False}


@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize("kind", KINDS)
def test_a_permuted_and_rescaled_copy_needs_no_search(kind):
    layers = [
        tuple(Matrix.of(np.atleast_2d(part)).dense() for part in layer)
        for layer in random_layers((5, 20, 20, 20, 3), 0, kind)
    ]
    layers = [(weights, biases[0]) for weights, biases in layers]
    copy = shuffled(layers, 1, np.array([mpq(1, 3), mpq(7), mpq(22, 7)]))
    assert pspace.equivalent(network_of(layers), network_of(copy))


@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize("domain", [None, pspace.box([(-1, 1)])], ids=["everywhere", "box"])
def test_one_ulp_in_the_least_live_weights_of_a_deep_network(domain, monkeypatch):
    monkeypatch.setattr(equivalence._Proof, "_searches", lambda *_: iter(lambda: None, 0))
    layers = random_layers((5, 50, 50, 50, 50, 50, 50, 5), 0)
    network = network_of(layers)
    assert pspace.equivalent(network, network_of(shuffled(layers, 0)), domain=domain)
    counts = live_weights(layers, np.random.default_rng(0).uniform(-1, 1, (50_000, 5)))
    for layer in (1, 3, 5):
        row, column = np.argwhere(counts[layer] == 1)[0]
        assert_differ(network, network_of(shuffled(nudged(layers, layer, row, column), 0)), domain)


@pytest.mark.usefixtures("no_search")
def test_a_wide_hidden_layer_needs_no_search():
    (weights, biases), (outgoing, offset) = random_layers((30, 200, 1), 0)
    # relu(g) - relu(-g) = g, so the first network is linear.
    doubled = network_of(
        [(np.vstack([weights, -weights]), np.hstack([biases, -biases])), (np.hstack([outgoing, -outgoing]), offset)]
    )
    product = (Matrix.of(outgoing) @ Matrix.of(np.column_stack([weights, biases]))).dense()
    assert pspace.equivalent(doubled, network_of([(product[:, :-1], product[:, -1] + mpq(offset[0]))]))
    assert_differ(doubled, network_of([(product[:, :-1], product[:, -1])]))


@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize("name", ["everywhere", "box", "triangle", "diagonal"])
def test_a_ridge_too_thin_for_floats(name):
    thin = mpq(1, 10**60)
    ridge = network_of([([[3, 1]] * 3, [-1, -1 - thin, -1 - 2 * thin]), ([[1, -2, 1]], [0])])
    assert_differ(ridge, network_of([([[0, 0]], [0])]), DOMAINS[name])


@pytest.mark.usefixtures("no_search")
def test_kinks_outside_a_polyhedron_do_not_count():
    network = network_of([([[1, 1], [1, 1]], [-2, 0]), ([[5, 1]], [0])])
    assert pspace.equivalent(network, network_of([([[1, 1]], [0])]), domain=DOMAINS["triangle"])
    assert_differ(network, network_of([([[1, 1]], [0])]), pspace.box([(0, 2)]))


@pytest.mark.parametrize("scale", [1, 10**400, mpq(1, 10**400)], ids=["plain", "huge", "tiny"])
def test_a_peak_too_small_for_floats(scale):
    height = mpq(1, 10**50)
    sides = np.array([[1, 0, mpq(-1, 7)], [-1, 0, mpq(1, 7)], [0, 1, mpq(-2, 7)], [0, -1, mpq(2, 7)]]) * scale
    peak = network_of([(sides[:, :2], sides[:, 2]), ([[-1] * 4], [height * scale]), ([[1]], [0])])
    assert_differ(peak, network_of([([[0, 0]], [0])]))


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_pruning_the_neurons_that_are_never_on(engine):
    layers, domain = random_layers((2, 10, 10, 10, 1), 3), pspace.box([(-1, 1)])
    smaller = network_of(pruned(layers, domain, engine))
    found = pspace.equivalent(network_of(layers), smaller, domain=domain, engine=engine)
    assert found
    assert "do not matter" in found.reason
    assert_differ(network_of(layers), smaller)


def test_a_weight_between_neurons_that_are_never_on_together():
    def network(weight):
        return network_of([([[1], [-1]], [0, 0]), ([[1, weight], [1, 1]], [-1, 0]), ([[1, 1]], [-1]), ([[1]], [0])])

    assert pspace.equivalent(network(-1), network(-2))
    assert_differ(network(-1), network(mpq(1, 10**30)))


def test_one_function_from_unlike_networks():
    # max(x, y, z), as max(max(x, y), z) and as max(x, max(y, z))
    def maximum(order):
        x, y, z = np.identity(3, int)[order]
        second = [[1, 1, -1, -1, 1], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]]
        return network_of([([x - y, y, -y, z, -z], [0] * 5), (second, [0] * 3), ([[1, 1, -1]], [0])])

    assert pspace.equivalent(maximum([0, 1, 2]), maximum([1, 2, 0])).reason == "the difference is zero on every region"


@pytest.mark.parametrize("seed", range(8))
def test_skips_and_slopes_are_merged_exactly(seed):
    network = tangled_network((2, 3, 3, 2, 2), seed)
    hull = Problem(network).hull
    merger = equivalence.Merger(hull)
    plain = merger.depended_on(merger.outputs(network)).problem(hull, "auto").network
    assert not any(layer.slopes for layer in plain.hidden)
    assert all(plain(point) == network(point) for point in np.random.default_rng(seed).normal(size=(30, 2)) * 3)
    assert pspace.equivalent(network, plain)


@pytest.mark.parametrize(
    ("clauses", "satisfiable"), [([[1, 2], [-1, 2], [1, -2], [-1, -2]], False), ([[1], [-2], [2, 3]], True)]
)
def test_a_formula_is_zero_just_when_unsatisfiable(clauses, satisfiable):
    network = build.sat(clauses, depth=3)
    assert pspace.equivalent(network, network_of([([[0] * network.inputs], [0])])).answer is not satisfiable


def test_a_time_limit_leaves_the_question_open():
    contradiction = build.sat([[1], *([-k, k + 1] for k in range(1, 30)), [-30]])
    found = pspace.equivalent(contradiction, network_of([([[0] * 30], [0])]), time_limit=0)
    assert (found.answer, found.witness) == (None, None)
    with pytest.raises(OpenQuestionError, match="time limit"):
        bool(found)


def test_a_last_activation_is_refused_unless_waived():
    plain = random_network((2, 3, 2), 0)
    squashed = Network(plain.inputs, plain.hidden, plain.output, set_aside="Softmax")
    with pytest.raises(pspace.NetworkError, match="second network ends in a Softmax"):
        pspace.equivalent(plain, squashed)
    assert pspace.equivalent(plain, squashed, before_last_activation=True)


@pytest.mark.parametrize(
    ("shape", "complaint"), [((3, 3, 1), "inputs .* has 2 and .* has 3"), ((2, 3, 2), "outputs .* has 1 and .* has 2")]
)
def test_unlike_shapes_are_refused(shape, complaint):
    with pytest.raises(pspace.NetworkError, match=complaint):
        pspace.equivalent(random_network((2, 3, 1), 0), random_network(shape, 0))
