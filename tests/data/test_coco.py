import numpy as np
import pytest
import torch
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from gesturetorch.data.coco import CocoImage, coco_annotation, write_coco

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


@pytest.mark.parametrize("size", [(1, 1), (7, 5), (300, 200)])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999, 1])
def test_run_lengths_are_those_of_pycocotools(size, share):
    mask = np.random.default_rng(0).random(size) < share
    expected = coco_mask.encode(np.asfortranarray(mask))
    assert coco_annotation(torch.from_numpy(mask)) == {
        "segmentation": {"size": list(size), "counts": expected["counts"].decode()},
        "area": mask.sum(),
        "bbox": coco_mask.toBbox(expected).tolist(),
    }


def test_pycocotools_loads_the_file(tmp_path):
    mask = torch.eye(4, 6, dtype=torch.bool)
    categories = [{"name": "palm"}, {"name": "fist"}]
    with (tmp_path / "a.json").open("w") as file, write_coco(file, "Test", categories) as add_image:
        add_image("empty.jpg", CocoImage((4, 6), False, []))
        add_image(
            "手.jpg", CocoImage((4, 6), False, [coco_annotation(mask) | {"category": "fist"}])
        )
    coco = COCO(tmp_path / "a.json")
    (annotation,) = coco.anns.values()
    assert len(coco.imgs) == 2
    assert coco.imgs[annotation["image_id"]]["file_name"] == "手.jpg"
    assert coco.cats[annotation["category_id"]] == {"id": 2, "name": "fist"}
    assert coco.annToMask(annotation).tolist() == mask.tolist()
