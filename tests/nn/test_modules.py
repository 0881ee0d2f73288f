"""What the modules owe to autograd, the compiler, ``.to()``, ``state_dict`` and pickle."""

import copy
import io
import pickle
from functools import partial

import pytest
import torch
import torch.nn.functional as F

import gesturetorch as gt
from gesturetorch import nn, ops
from gesturetorch.recognition import LinearSVM
from tests.nn.calls import IMAGENET, photos, recognizer, rough_logits
from tests.rasters import noise, smooth_floats


def floats(*shape):
    """Inputs of a shape, whose first side the caller may change."""
    return lambda count=2: (smooth_floats(count, *shape),)


def scores(count=2):
    return smooth_floats(count, 3), torch.arange(count) % 3


def logits_with_costs(count=2):
    return noise(count, 3, 4, 5) / 255, smooth_floats(count, 4, 5), smooth_floats(count, 2, 4, 5)


def logits_alone(count=2):
    images = noise(count, 3, 8, 8) / 255
    return (images - 0.45) / 0.25, smooth_floats(count, 8, 8)


def fitted_mixture():
    return nn.GMM(2).fit(noise(50, 3) / 255)


def fitted_svm():
    return LinearSVM().fit(torch.eye(3), torch.arange(3))


DIFFERENTIABLE = {
    "gray": (nn.RGBToGray, floats(3, 2, 3)),
    "hsv": (nn.RGBToHSV, floats(3, 2, 3)),
    "ycbcr": (nn.RGBToYCbCr, floats(3, 2, 3)),
    "skin_distance": (nn.SkinDistance, floats(3, 2, 3)),
    "skin_score": (partial(nn.SkinScore, 0.1), floats(3, 2, 3)),
    "hog": (partial(nn.HOG, 4, 3, interpolate=True), floats(1, 6, 6)),
    "hog_cells": (partial(nn.HOGCells, 4, 3), floats(1, 6, 6)),
    "hog_blocks": (nn.HOGBlocks, floats(3, 2, 3)),
    "hu": (nn.HuMoments, floats(5, 4)),
    "gmm": (fitted_mixture, floats(4, 3)),
    "svm": (fitted_svm, floats(3)),
    "svm_loss": (nn.SVMLoss, scores),
    "gibbs": (nn.GibbsLoss, logits_with_costs),
    "gibbs_fitted": (partial(nn.GibbsLoss, mean=0.45, std=0.25), logits_alone),
}
each_differentiable = pytest.mark.parametrize(
    ("build", "inputs"), DIFFERENTIABLE.values(), ids=DIFFERENTIABLE
)


def gradients(module, inputs):
    value = module(*inputs)
    leaves = [x for x in (*inputs, *module.parameters()) if x.requires_grad]
    return value, *torch.autograd.grad(value.square().sum(), leaves)


def single(inputs, device="cpu"):
    """The inputs as training code has them: in ``float32``."""
    moved = [x.detach().to(device, torch.float32 if x.requires_grad else x.dtype) for x in inputs]
    return [new.requires_grad_(x.requires_grad) for new, x in zip(moved, inputs, strict=True)]


# The colour models of "gibbs_fitted" move with the logits, but its gradient holds them constant.
@pytest.mark.parametrize("name", [name for name in DIFFERENTIABLE if name != "gibbs_fitted"])
def test_gradcheck_in_inputs_and_parameters(name):
    build, inputs = DIFFERENTIABLE[name]
    module, given = build().double(), inputs()
    parameters = dict(module.named_parameters())

    def run(*values):
        state = dict(zip(parameters, values[len(given) :], strict=True))
        return torch.func.functional_call(module, state, values[: len(given)])

    assert torch.autograd.gradcheck(run, (*given, *parameters.values()))


@each_differentiable
@pytest.mark.parametrize("level", [0, 0.5, 1])
def test_gradients_are_finite_on_flat_input(device, build, inputs, level):
    given = single(inputs(), device)
    for each in given:
        each.data.fill_(level)
    assert all(result.isfinite().all() for result in gradients(build().to(device), given))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_compiles_as_one_graph(name):
    torch.compiler.reset()
    build, inputs = DIFFERENTIABLE[name]
    module = build()
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    # A last, smaller batch makes the compiler start again with symbolic sizes, which is slow.
    for count in (3, 2) if name == "gibbs_fitted" else (2,):
        given = single(inputs(count))
        torch.testing.assert_close(gradients(compiled, given), gradients(module, given))


@each_differentiable
def test_autocast_changes_neither_values_nor_gradients(device, build, inputs):
    module, given = build().to(device), single(inputs(), device)
    with torch.autocast(device.type):
        value = module(*given)
    leaves = [x for x in (*given, *module.parameters()) if x.requires_grad]
    result = value, *torch.autograd.grad(value.square().sum(), leaves)
    torch.testing.assert_close(result, gradients(module, given))


@each_differentiable
def test_copies_agree(device, build, inputs):
    module, given = build(), single(inputs())
    moved = pickle.loads(pickle.dumps(copy.deepcopy(module))).to(device)
    torch.testing.assert_close(moved(*single(given, device)).cpu(), module(*given))


def test_operators_pass_on_their_options_and_show_them():
    images, masks, _ = photos()
    chain = torch.nn.Sequential(
        nn.SkinEllipse(), nn.Closing(5), nn.LargestComponent(connectivity=4)
    )
    expected = ops.largest_component(ops.closing(ops.skin_ellipse(images), 5), 4)
    assert expected.any()
    assert torch.equal(pickle.loads(pickle.dumps(chain))(images), expected)
    assert repr(nn.HOG(8, signed=True)) == "HOG(bins=8, signed=True)"
    terminal, edges = rough_logits(masks), noise(2, 4, 64, 80) / 255
    cut = nn.MinCut(backend="numba")(terminal, edges, reverse_edges=edges / 2)
    assert torch.equal(cut, ops.min_cut(terminal, edges, reverse_edges=edges / 2))


@pytest.mark.parametrize("build", [nn.Dilate, partial(nn.HOG, bin=8), partial(nn.Refine, gamma=1)])
def test_a_missing_or_unknown_option_is_refused_at_once(build):
    with pytest.raises(TypeError, match="argument"):
        build()


def test_each_operator_wraps_the_function_of_its_name():
    for operator in set(nn.operators.Operator.__subclasses__()) - {nn.SVMLoss}:
        assert operator.__name__ in nn.__all__
        assert operator.__name__.lower() == operator.function.__name__.replace("_", "")


def test_the_mixture_matches_torch_distributions_and_em():
    points = noise(200, 3) / 255
    fitted = ops.fit_gmm(points[None], 3)
    oracle = torch.distributions.MixtureSameFamily(
        torch.distributions.Categorical(fitted.weights[0]),
        torch.distributions.MultivariateNormal(fitted.means[0], fitted.covariances[0]),
    )
    restored = nn.GMM(3)
    restored.load_state_dict(nn.GMM(3).fit(points).state_dict())
    torch.testing.assert_close(
        restored(points.view(10, 20, 3)), oracle.log_prob(points).view(10, 20)
    )


def test_a_mixture_trains_from_its_first_values():
    points, mixture = noise(100, 3) / 255, nn.GMM(2)
    optimizer = torch.optim.Adam(mixture.parameters(), 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        (-mixture(points).mean()).backward()
        optimizer.step()
    assert mixture(points).mean() > nn.GMM(1).fit(points)(points).mean()


@pytest.mark.parametrize("count", [0, 1, 20])
def test_a_mixture_of_flat_or_no_points_has_finite_gradients(count):
    points = torch.full((count, 3), 0.5, requires_grad=True)
    assert all(result.isfinite().all() for result in gradients(nn.GMM().fit(points), [points]))


@pytest.mark.parametrize("classifier", ["svm", "sparse"])
def test_a_recognizer_survives_state_dict_pickle_and_to(device, classifier):
    model, images = recognizer(classifier), photos()[0]
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    loaded = gt.GestureRecognizer(classifier)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for other in (loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model).double()):
        assert other.labels == model.labels
        result = other.to(device)(images.to(device)).cpu().float()
        torch.testing.assert_close(result.exp(), model(images).exp(), atol=1e-4, rtol=0)


def test_an_optimizer_fine_tunes_a_recognizer():
    model, images = copy.deepcopy(recognizer()), photos()[0]
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    losses = []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(F.nll_loss(model(images), torch.tensor([1, 0])))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]


def test_segmenters_undo_the_normalisation(device):
    images, masks, boxes = photos(device)
    mean, std = (torch.tensor(IMAGENET[key], device=device).view(3, 1, 1) for key in IMAGENET)
    normalised, logits = (images / 255 - mean) / std, rough_logits(masks)
    for module, function, more in [
        (nn.SegmentHands(**IMAGENET), gt.segment_hands, ()),
        (nn.GrabCut("paper", **IMAGENET), partial(gt.grabcut, preset="paper"), (boxes,)),
        (nn.Refine(smoothness=1, **IMAGENET), partial(gt.refine, smoothness=1), (logits,)),
    ]:
        restored, expected = pickle.loads(pickle.dumps(module)).half(), function(images, *more)
        assert expected.any()
        assert torch.equal(restored(normalised, *more), expected)
        assert torch.equal(torch.stack(restored(list(normalised), *more)), expected)
        assert torch.equal(restored(normalised[0], *(x[0] for x in more)), expected[0])
        with pytest.raises(TypeError, match="ahead of Normalize"):
            module(images, *more)
    with pytest.raises(ValueError, match="mean and std"):
        nn.SegmentHands()(normalised)


@pytest.mark.parametrize(
    "options", [{"mean": 0.5}, {"mean": 0, "std": 0}, {"mean": (0, 0), "std": 1}]
)
def test_a_bad_normalisation_is_refused(options):
    with pytest.raises(ValueError, match=r"mean|std"):
        nn.SegmentHands(**options)


@pytest.mark.parametrize("gone", [(0, 0, 0, 0), (80, 5, 80, 30), (-20, 5, -3, 30), (9, 64, 30, 70)])
def test_a_box_cropped_to_nothing_gives_an_empty_mask(device, gone):
    images, _, boxes = photos(device)
    expected = gt.grabcut(images, boxes)[1]
    boxes[0] = torch.tensor(gone)
    masks = nn.GrabCut()(images, boxes[:, None])
    assert not masks[0].any()
    assert torch.equal(masks[1], expected)
    assert not nn.GrabCut()(list(images), [boxes[:0], None])[0].any()
    seeds = torch.zeros_like(images[0, 0])
    seeds[30:33, 40:43] = 1
    assert torch.equal(nn.GrabCut()(images[0], gone, seeds), seeds == 1)


@pytest.mark.parametrize("boxes", [[(30, 5, 10, 30)] * 2, [(0, 0, 0, 0)], [(0, 0, 0, 0)] * 3])
def test_other_bad_boxes_are_still_errors(boxes):
    with pytest.raises(ValueError, match="box"):
        nn.GrabCut()(photos()[0], boxes)
