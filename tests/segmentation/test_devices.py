"""Mistakes of device and of memory that only a GPU would show, found without one."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import gesturetorch as gt
from gesturetorch import nn, ops
from gesturetorch.data.synthetic import synthetic_hands
from gesturetorch.detection import detector
from gesturetorch.ops import chunks, em, stacks
from gesturetorch.ops.links import op as links
from gesturetorch.segmentation import colours, outline
from gesturetorch.segmentation.baselines import boykov_jolly, geodesic_star
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.quality import mask_quality
from tests.scenes import disc_scene, disc_seeds

BUDGET = 1 << 30
BOX = (8, 4, 48, 36)

CALLS = {
    "paper hands": lambda images, seeds: gt.segment_hands(images, "paper"),
    "boxes": lambda images, seeds: gt.grabcut(images, [BOX] * len(images), seeds),
    "fine grid": lambda images, seeds: gt.grabcut(images, None, seeds, CutOptions(256, rounds=1)),
    "boykov_jolly": boykov_jolly,
    "geodesic_star": geodesic_star,
    "hog": lambda images, seeds: ops.hog(images, interpolate=True),
    "hu": lambda images, seeds: ops.hu_moments(seeds == 1),
    "skin": lambda images, seeds: ops.skin_hsv(images) & ops.skin_ellipse(images),
    "masks": lambda images, seeds: ops.largest_component(ops.median(seeds == 1, 3)),
    "distance": lambda images, seeds: ops.distance_transform(seeds),
}


class Watcher(TorchDispatchMode):
    """Notes the most bytes that results hold at once, and the types that are scattered into."""

    def __init__(self):
        super().__init__()
        self.live, self.peak, self.scattered = {}, 0, set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        if op.overloadpacket.__name__ == "scatter_add_":
            self.scattered.add(result.dtype)
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and not op.is_view:
                storage = tensor.untyped_storage()
                self.live[StorageWeakRef(storage)] = storage.nbytes()
                self.live = {key: size for key, size in self.live.items() if not key.expired()}
                self.peak = max(self.peak, sum(self.live.values()))
        return result


@pytest.fixture
def fresh_tables():
    """The tables that are built once for each device are built in the test, and end with it."""
    tables = em._kept_table, colours._all_terms, outline._link_table, detector.get_default_detector
    for table in tables:
        table.cache_clear()
    yield
    for table in tables:
        table.cache_clear()


@pytest.fixture
def fake_cuda(monkeypatch, fresh_tables):
    """Tensors on "cuda" that have shapes and no values, and that refuse to meet CPU tensors."""
    if not torch.backends.cuda.is_built():
        pytest.skip("fake CUDA tensors need a build of torch for CUDA")
    for module in (stacks, chunks):
        monkeypatch.setattr(module, "memory_budget", lambda device: BUDGET)
    monkeypatch.setattr(stacks, "check_seed_values", lambda seeds: seeds)
    # This back end never reads a value, so it can run in place of its op.
    monkeypatch.setattr(links, "_op", links._dispatch)
    with FakeTensorMode():
        yield


def blanks(count, size):
    images = torch.empty(count, 3, *size, dtype=torch.uint8, device="cuda")
    return images, images.new_empty(count, *size)


@pytest.mark.usefixtures("fake_cuda")
@pytest.mark.parametrize("name", CALLS)
def test_results_stay_on_the_gpu_and_no_float32_is_summed_by_atomics(name):
    with Watcher() as watcher:
        assert CALLS[name](*blanks(2, (40, 56))).is_cuda
    assert torch.float32 not in watcher.scattered


@pytest.mark.usefixtures("fake_cuda")
@pytest.mark.parametrize(
    ("name", "count", "size"),
    [("boxes", 21, (480, 640)), ("boxes", 200, (40, 56)), ("fine grid", 50, (40, 56))],
)
def test_chunks_fit_their_budget(name, count, size):
    inputs = blanks(count, size)
    with Watcher() as watcher:
        CALLS[name](*inputs)
    assert BUDGET // 4 < watcher.peak < BUDGET


def edit(images, seeds):
    editor = gt.InteractiveSegmenter(images[0], seeds=seeds[0])
    return editor.add_dot(20, 20, foreground=False)


def normalised(images, seeds):
    return nn.GrabCut(mean=0.5, std=0.25)(images / 63.75 - 2, [BOX])


@pytest.mark.usefixtures("fresh_tables")
@pytest.mark.parametrize("call", [*CALLS.values(), edit, normalised], ids=[*CALLS, "edit", "nn"])
def test_the_default_device_changes_nothing(call):
    """As after ``torch.set_default_device("cuda")``, with images that are still on the CPU."""
    images, seeds = disc_scene((40, 56))[0][None], disc_seeds((40, 56))[None]
    with torch.device("meta"):
        result = call(images, seeds)
    assert torch.equal(result, call(images, seeds))


@pytest.mark.usefixtures("fresh_tables")
def test_the_default_device_changes_no_hand_mask():
    """The number of hands depends on values, so fake tensors cannot run these calls."""
    hands = synthetic_hands(2)

    def run_calls():
        masks = gt.segment_hands(hands.images, include_forearm=True)
        return masks, mask_quality(hands.images, masks), gt.detect_hands(hands.images)[1].masks

    with torch.device("meta"), Watcher() as watcher:
        results = run_calls()
    assert torch.float32 not in watcher.scattered
    assert all(result.any() for result in results)
    assert all(map(torch.equal, results, run_calls()))
