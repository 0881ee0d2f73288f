"""The code that a GPU runs, on CPU tensors."""

from collections import Counter

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import gesturetorch as gt
from gesturetorch.data.synthetic import synthetic_hands
from gesturetorch.detection import execution
from gesturetorch.ops import stacks
from gesturetorch.ops.devices import portable_kernels
from gesturetorch.segmentation.quality import mask_quality
from tests.scenes import disc_scene, disc_seeds, iou

SIZE = (40, 56)
HOST_WAITS = ("_local_scalar_dense", "nonzero", "equal", "_linalg_check_errors", "unique")


def seeds_for(images):
    return disc_seeds(images.shape[-2:]).expand(len(images), -1, -1)


PIPELINES = {
    "hands": gt.segment_hands,
    "forearms": lambda images: gt.segment_hands(images, include_forearm=True),
    "paper hands": lambda images: gt.segment_hands(images, "paper"),
    "boxes": lambda images: gt.grabcut(images, [(10, 2, 48, 40)] * len(images)),
    "seeds": lambda images: gt.grabcut(images, seeds=seeds_for(images)),
    "refine": lambda images: gt.refine(images, 4 * gt.ops.skin_score(images) - 2),
    "quality": lambda images: mask_quality(images, images[:, 0] > 128) > 0.1,
}


class OpCounter(TorchDispatchMode):
    """Counts ops. A registered op is one call: its own convergence checks are inside it."""

    def __init__(self):
        super().__init__()
        self.calls = Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        # In inference mode, ops such as `item` arrive before they are split into their parts.
        with self:
            if (result := op.decompose(*args, **kwargs or {})) is not NotImplemented:
                return result
        # A view launches nothing, and torch picks among views by a tensor's strides.
        if not op.is_view and op.overloadpacket.__name__ not in ("clone", "_unsafe_view"):
            self.calls[op.overloadpacket.__name__] += 1
        return op(*args, **kwargs or {})


@pytest.fixture(autouse=True)
def roomy_device(monkeypatch):
    monkeypatch.setattr(stacks, "memory_budget", lambda device: 1 << 40)


@pytest.fixture
def quick_cuts(monkeypatch):
    """The back ends are held equal elsewhere, and the tensor one is slow on a CPU."""
    monkeypatch.setattr(gt.ops.mincut.op, "_default_backend", lambda device: "numba")


@pytest.mark.parametrize("name", PIPELINES)
def test_gives_the_cpu_kernels_masks(name):
    images = synthetic_hands(2, size=SIZE).images
    expected = PIPELINES[name](images)
    with portable_kernels():
        assert torch.equal(PIPELINES[name](images), expected)


@pytest.mark.usefixtures("quick_cuts")
@pytest.mark.parametrize("name", PIPELINES)
def test_sixteen_copies_take_the_same_ops_and_host_waits_as_one(name, monkeypatch):
    monkeypatch.setattr(execution, "_CPU_PIXELS_PER_THREAD", execution._CUDA_PIXELS)
    image, counts = synthetic_hands(1, size=SIZE).images, []
    with portable_kernels():
        PIPELINES[name](image)
        for copies in (1, 16):
            images = image.repeat(copies, 1, 1, 1)
            with OpCounter() as counter:
                PIPELINES[name](images)
            counts.append(counter.calls)
    assert counts[0] == counts[1]
    # refine checks its logits for NaN. Detection counts its proposals, repeated crops and hands.
    expected = {"refine": 1, "hands": 3, "forearms": 3, "quality": 3}.get(name, 0)
    assert sum(counts[0][op] for op in HOST_WAITS) == expected


@pytest.mark.usefixtures("quick_cuts")
def test_mixed_sizes_share_their_cuts():
    images = [synthetic_hands(1, size=(70 + i, 90 + 3 * i), seed=i).images[0] for i in range(8)]
    counts = []
    with portable_kernels():
        for chosen in (images[:1], images):
            with OpCounter() as counter:
                masks = gt.segment_hands(chosen)
            counts.append(counter.calls["min_cut"])
    assert counts[0] == counts[1]
    assert all(map(torch.equal, masks, map(gt.segment_hands, images)))


@pytest.mark.usefixtures("quick_cuts")
def test_large_images_in_one_batch():
    image, truth, box = disc_scene((750, 1000))
    with portable_kernels():
        masks = gt.grabcut(torch.stack([image, image.flip(1)]), [box, box])
    assert iou(masks[0], truth) > 0.999
    assert iou(masks[1], truth.flip(0)) > 0.999


@pytest.mark.parametrize("name", PIPELINES)
def test_autocast_and_tf32_change_no_mask(device, name):
    images = synthetic_hands(2, size=SIZE).images.to(device)
    expected, precision = PIPELINES[name](images), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device.type):
            assert torch.equal(PIPELINES[name](images), expected)
    finally:
        torch.set_float32_matmul_precision(precision)
