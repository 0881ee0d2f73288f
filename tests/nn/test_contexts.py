"""The pipelines give the same results wherever training code calls them, and disturb nothing."""

import multiprocessing
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import gesturetorch as gt
from tests.nn.calls import CALLS, EveryCall, call, photos, recognizer, rough_logits, training_photos

assert_same = partial(torch.testing.assert_close, rtol=1e-5, atol=1e-5)


@pytest.fixture(scope="module")
def expected():
    return [call(name, recognizer()) for name in CALLS]


def run_python(code):
    command = [sys.executable, "-c", code]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


@contextmanager
def float64_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("context", ["autocast", "inference_mode", "float64"])
def test_the_context_changes_nothing(device, name, context):
    enter = {
        "autocast": partial(torch.autocast, device.type),
        "inference_mode": torch.inference_mode,
        "float64": float64_by_default,
    }[context]
    plain = call(name, recognizer(), device)
    with enter():
        result = call(name, recognizer(), device)
    assert_same(result, plain, check_dtype=context != "float64")


@pytest.mark.parametrize("classifier", ["svm", "sparse"])
def test_a_model_fitted_under_autocast_and_inference_mode_is_the_same_and_trains(classifier):
    with torch.autocast("cpu"), torch.inference_mode():
        model = gt.GestureRecognizer(classifier).fit(*training_photos())
    images = photos()[0]
    scores = model(images)
    assert_same(scores, recognizer(classifier)(images))
    scores[:, 0].sum().backward()
    gradients = [p.grad for p in model.pipeline.head.parameters()]
    assert all(g.isfinite().all() for g in gradients)
    assert any(g.any() for g in gradients)


def test_an_editor_made_under_inference_mode_goes_on_outside_it():
    images, _, boxes = photos()
    with torch.inference_mode():
        editor = gt.InteractiveSegmenter(images[0], box=boxes[0])
    plain = gt.InteractiveSegmenter(images[0], box=boxes[0])
    assert torch.equal(editor.add_dot(5, 5), plain.add_dot(5, 5))


def test_inputs_that_need_gradients_are_taken_and_left_alone():
    images, masks, boxes = photos()
    floats, logits = (images / 255).requires_grad_(), rough_logits(masks).requires_grad_()
    assert torch.equal(gt.grabcut(floats, boxes), gt.grabcut(images, boxes))
    assert torch.equal(gt.refine(floats, logits.bfloat16()), gt.refine(images, logits))
    assert torch.equal(logits, rough_logits(masks))
    assert torch.equal(floats, images / 255)


@pytest.mark.usefixtures("two_threads")
def test_threads_agree(expected):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(partial(call, model=recognizer()), 2 * list(CALLS)))
    assert_same(results, 2 * expected)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.usefixtures("two_threads")
def test_workers_agree_with_their_parent(expected, method):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"needs {method}")
    options = {"num_workers": 2 if method == "fork" else 1, "multiprocessing_context": method}
    loader = DataLoader(EveryCall(recognizer()), batch_size=None, timeout=300, **options)
    assert_same(list(loader), expected)


@pytest.mark.usefixtures("two_threads")
def test_no_call_changes_a_global_setting_or_a_random_state():
    def state():
        settings = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()
        legacy = np.random.get_state()  # noqa: NPY002
        return settings, torch.get_rng_state().tolist(), random.getstate(), repr(legacy)

    before = state()
    model = gt.GestureRecognizer().fit(*training_photos())
    for name in CALLS:
        call(name, model)
        assert state() == before, name


def test_tables_cached_under_inference_mode_serve_training_afterwards():
    run_python("""
import sys, torch
from gesturetorch import nn
assert "torchvision" not in sys.modules and "torch._dynamo" not in sys.modules
from tests.nn.calls import CALLS, call, photos, recognizer, rough_logits
from tests.nn.test_modules import DIFFERENTIABLE, gradients

with torch.inference_mode():
    model = recognizer()
    first = [call(name, model) for name in CALLS]
    for build, inputs in DIFFERENTIABLE.values():
        build()(*inputs())
torch.testing.assert_close([call(name, model) for name in CALLS], first)
for build, inputs in DIFFERENTIABLE.values():
    gradients(build(), inputs())
model(photos()[0]).sum().backward()
""")
