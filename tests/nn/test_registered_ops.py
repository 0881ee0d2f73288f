import re
from pathlib import Path

import pytest
import torch

import gesturetorch as gt
from gesturetorch import nn  # noqa: F401  Registers every op.
from tests.rasters import both_kernels, noise


def arguments(device):
    images = noise(2, 3, 5, 6).to(device)
    # Transposed, as a fake kernel is most likely to get the strides wrong for such input.
    masks = (noise(2, 6, 5) > 99).to(device).mT
    terminal, edges = images[:, 0].int() - 128, noise(2, 4, 5, 6).int().to(device) // 8
    taps = noise(2, 3, 4).long().to(device) % 17
    return {
        "band_links": [(images, terminal, torch.full((2,), 1e-4, device=device), edges[0, :, 0])],
        "colour_costs": [(images, masks.float(), 2)],
        "connected_components": [(masks, False)],
        "distance_transform": [(masks, True)],
        "geodesic_distance": [(masks, edges)],
        "in_hsv_box": [(images.mT, [60, -1, 60, 25], 51, 153, 102)],
        "min_cut": [
            (terminal, edges, None, None, False, "auto"),
            (terminal, edges, edges // 2, edges // 4, True, "auto"),
        ],
        "mix_taps": [(images.flatten(), taps[:, 0, :3] * 5, taps, taps.flip(2), 114)],
        "window_extremes": [(masks.byte(), [1, 2, 0, 9], smallest) for smallest in (False, True)],
    }


def test_every_registered_op_is_checked():
    sources = (path.read_text("utf-8") for path in Path(gt.__file__).parent.rglob("*.py"))
    names = {name for text in sources for name in re.findall(r'register_op\(\s*"(\w+)"', text)}
    assert names == set(arguments("cpu"))


@both_kernels
@pytest.mark.parametrize("name", arguments("cpu"))
def test_opcheck(device, kernels, name):
    with kernels():
        for given in arguments(device)[name]:
            torch.library.opcheck(getattr(torch.ops.gesturetorch, name).default, given)


def test_a_cut_compiles_as_one_graph():
    terminal, edges = arguments("cpu")["min_cut"][0][:2]
    compiled = torch.compile(gt.ops.min_cut, fullgraph=True, backend="aot_eager")
    for graph in [(terminal, edges), (terminal / 7, edges / 7)]:
        assert torch.equal(compiled(*graph), gt.ops.min_cut(*graph))
