import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

from gesturetorch import data
from gesturetorch.data.labelled import check_classes, find_examples


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 6), "red").save(root / name, "PNG")


def found(root):
    return [path.relative_to(root).as_posix() for path in data.find_images(root)]


def test_only_the_users_images_are_found(tmp_path):
    images = ["B.JPG", "a/c d.png", "download", "scan.2024"]
    make(tmp_path, *images, ".x.png", "._B.JPG", ".git/a.png", "__MACOSX/a.png", "B.JPG~", "B.NEF")
    for name in "Thumbs.db", "notes.txt", "README", "desktop.ini":
        (tmp_path / name).write_text("BM is not a bitmap")
    assert found(tmp_path) == images


def test_links_are_followed_and_loops_end(tmp_path):
    make(tmp_path, "root/a/1.png", "elsewhere/2.png", "sibling/3.png")
    links = {"root/a/up": "root", "root/above": ".", "root/alias": "root/a", "root/b": "elsewhere"}
    links |= {"elsewhere/back": "root", "elsewhere/me": "elsewhere", "root/self": "root/self"}
    for link, target in (links | {"root/gone.png": "nowhere"}).items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert found(tmp_path / "root") == ["a/1.png", "b/2.png", "gone.png"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.png"], "no labelled examples"),
        (["a/1.png", "a/2.png"], "only the class 'a'"),
        (["a/1.png", "a/2.png", "b/1.png"], "these have one: b"),
        (["a/1.png", "a/2.png", "b/1.png", "b/2.png", "c/.1.png"], "c has no usable examples"),
    ],
)
def test_folders_that_cannot_train_are_explained(tmp_path, names, message):
    make(tmp_path, *names)
    with pytest.raises(ValueError, match=message):
        check_classes(tmp_path, find_examples(tmp_path), from_subfolders=True)


def test_a_table_labels_the_files_and_its_stray_rows_are_reported(tmp_path, caplog):
    make(tmp_path, "x/1.png", "2.png", "3.png")
    (tmp_path / "t.csv").write_text("file,label\nx\\1.png,07\n2.png,_none\ntypo.png,a\n")
    examples = find_examples(tmp_path, tmp_path / "t.csv")
    assert [example[1:3] for example in examples] == [("2.png", None), ("x/1.png", "07")]
    assert "match no file: typo.png" in caplog.text
    assert "no label: 3.png" in caplog.text


def test_datasets_behind_a_data_loader(tmp_path):
    make(tmp_path, "_none/1.png", "a/1.png", "b/deep/1.png")
    images, labels = next(iter(DataLoader(data.LabelledFolder(tmp_path, indices=True), 3)))
    assert (images.shape, labels.tolist()) == ((3, 3, 6, 8), [-1, 0, 1])

    data.write_boxes(tmp_path / "boxes.csv", {"a/1.png": (2, 2, 6, 4)})
    boxed = data.LabelledFolder(tmp_path, boxes=tmp_path / "boxes.csv", max_side=4)
    _, labels, boxes = next(iter(DataLoader(boxed, 3, collate_fn=data.collate_lists)))
    assert (labels, boxes) == ([None, "a", "b"], [None, (1, 1, 3, 2), None])

    image, name = data.ImageFolder(tmp_path, transform=lambda x: x / 255)[2]
    assert (image[:, 0, 0].tolist(), name) == ([1, 0, 0], "b/deep/1.png")


def test_masks_inside_the_image_folder_are_not_images(tmp_path):
    make(tmp_path, "a.jpg", "b.jpg")
    mask = torch.eye(6, 8, dtype=torch.bool)
    data.write_mask(tmp_path / "masks/a.png", mask)
    with pytest.raises(ValueError, match=r"no mask, such as .*b\.png"):
        data.MaskedFolder(tmp_path, tmp_path / "masks")
    data.write_mask(tmp_path / "masks/b.png", mask)
    pairs = data.MaskedFolder(tmp_path, tmp_path / "masks")
    assert len(pairs) == 2
    assert torch.equal(pairs[0][1], mask)
