import numpy as np
import pytest
from scipy import ndimage

from sepviewer.data.arrays import whole
from sepviewer.data.classifiers import MLP
from sepviewer.data.features import Invariants, Texture
from sepviewer.kernels.convolution import gaussian_taps
from sepviewer.segmentation.core.features import Features
from sepviewer.segmentation.core.gaussian_derivatives import fill_invariants
from sepviewer.segmentation.core.mlp import MLPRunner, backpropagate, softmax


def features_of(stage, volume):
    features = Features([stage], 1)
    block = np.pad(volume, [(m, m) for m in features.margin], "symmetric")[None].astype("f4")
    table = features.fill(
        features.prepare(block), whole(volume.shape), features.new_table(volume.size)
    )
    return table[:, : volume.size].reshape(-1, *volume.shape)


@pytest.mark.parametrize("axes", [2, 3])
def test_eigenvalues_equal_lapacks(axes):
    hessians = np.random.default_rng(0).standard_normal((500, axes, axes))
    hessians += hessians.swapaxes(1, 2)
    hessians[:3] = [np.zeros((axes, axes)), np.eye(axes), np.diag([1.0, 1, 0][-axes:])]
    entries = [*np.einsum("nii->in", hessians), *hessians.T[np.triu_indices(axes, 1)]]
    derivatives = np.array([*np.zeros((1 + axes, 500)), *entries], "f4")
    out = np.empty((2 + axes, 500), "f4")
    fill_invariants(derivatives, axes, 500, out)
    np.testing.assert_allclose(out[2:].T, np.linalg.eigvalsh(hessians)[:, ::-1], atol=2e-3)


@pytest.mark.parametrize("sigma", [0.1, 0.7, 3.0])
def test_derivatives_are_exact_on_a_parabola(sigma):
    x = np.arange(-10, 11.0)
    parabola = 5 + 3 * x + 2 * x**2
    slope, curve = (np.convolve(parabola, gaussian_taps(sigma, n, 10), "valid") for n in (1, 2))
    np.testing.assert_allclose([slope[0] / sigma, curve[0] / sigma**2], [3, 4])


def test_invariants_follow_the_voxel_size_as_scipys_gaussians_do():
    volume = ndimage.gaussian_filter(np.random.default_rng(0).random((20, 30, 30)), 2) * 100
    found = features_of(Invariants((3.0, 6.0), (2.0, 1.0, 1.0)), volume)
    sigmas = np.array([1.5, 3, 3])
    fine, coarse = (ndimage.gaussian_filter(volume, s * sigmas, truncate=3) for s in (1, 2))
    slopes = [
        s * ndimage.gaussian_filter(volume, sigmas, o)
        for s, o in zip(sigmas, np.eye(3, dtype=int), strict=True)
    ]
    np.testing.assert_allclose(found[1], fine - coarse, atol=0.01)
    np.testing.assert_allclose(found[2], np.linalg.norm(slopes, axis=0), rtol=0.05, atol=0.02)


def test_invariants_turn_with_the_image():
    image, stage = np.random.default_rng(0).random((1, 30, 40)), Invariants((1.0, 2.0), (1.0, 1.0))
    turned = features_of(stage, np.rot90(image, axes=(1, 2)))
    np.testing.assert_allclose(turned, np.rot90(features_of(stage, image), axes=(2, 3)), atol=1e-5)


def test_texture_is_the_pooled_size_of_the_laplacian():
    image = np.random.default_rng(0).standard_normal((40, 50))
    expected = ndimage.gaussian_filter(abs(4 * ndimage.gaussian_laplace(image, 2)), 3)
    np.testing.assert_allclose(
        features_of(Texture((2.0,), (3.0,)), image[None])[1, 0], expected, 0.1
    )


def test_the_compiled_network_equals_numpy():
    rng = np.random.default_rng(0)
    layers = tuple(rng.standard_normal(shape, "f4") for shape in ((9, 8), (5, 10), (3, 6)))
    network = MLP(rng.random(7, "f4"), rng.random(7, "f4") + 0.5, layers, (1, 2, 3))
    table = 3 * rng.standard_normal((7, 150), "f4")
    units = (table - network.centre[:, None]) / network.spread[:, None]
    units = np.interp(units, [-101, -1, 1, 101], [-31, -1, 1, 31])
    for layer in layers:
        scores = layer[:, :-1] @ units + layer[:, -1:]
        units = scores.clip(0)
    np.testing.assert_allclose(MLPRunner(network)(table, 141), scores[:, :141], atol=1e-3)


def test_backpropagation_matches_finite_differences():
    rng = np.random.default_rng(0)
    layers = [rng.standard_normal((4, 6)), rng.standard_normal((3, 5))]
    inputs, targets = rng.standard_normal((5, 20)), rng.integers(3, size=20)

    def loss():
        hidden = (layers[0][:, :-1] @ inputs + layers[0][:, -1:]).clip(0)
        chances = softmax(layers[1][:, :-1] @ hidden + layers[1][:, -1:])
        return -np.log(chances[targets, np.arange(20)]).mean()

    gradients = [np.empty(layer.shape, "f4") for layer in layers]
    backpropagate([w.astype("f4") for w in layers], inputs.T.astype("f4"), targets, gradients)
    for layer, gradient in zip(layers, gradients, strict=True):
        for index in np.ndindex(layer.shape):
            before = loss()
            layer[index] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(gradient[index], abs=1e-4)
