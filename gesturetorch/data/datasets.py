"""Folders as map-style datasets, for ``DataLoader`` and ``GestureRecognizer.fit``."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.utils.data import Dataset

from gesturetorch.data.atomic import StrPath
from gesturetorch.data.folders import find_images, png_name
from gesturetorch.data.images import read_image
from gesturetorch.data.labelled import class_names, find_examples
from gesturetorch.data.masks import read_mask
from gesturetorch.data.photos import read_photo


class ImageFolder(Dataset):
    """Every image under a folder, as ``(image, name)``. The name is relative to the folder.

    Args:
        folder: Searched recursively.
        transform: Applied to each ``(3, H, W)`` ``uint8`` image.
        max_side: As in :func:`read_image`.
    """

    def __init__(
        self, folder: StrPath, transform: Callable | None = None, max_side: int | None = None
    ):
        self.folder, self.transform, self.max_side = Path(folder), transform, max_side
        self.names = [path.relative_to(folder).as_posix() for path in find_images(folder)]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[Tensor, str]:
        image = read_image(self.folder / self.names[index], self.max_side)
        return self.transform(image) if self.transform else image, self.names[index]


class LabelledFolder(Dataset):
    """A training folder, as ``(image, label)``, or ``(image, label, box or None)`` with ``boxes``.

    Args:
        folder: One subfolder per label. The label of the subfolder ``_none`` is ``None``.
        labels: A ``file,label`` table, in place of the subfolders' names.
        boxes: A ``file,x0,y0,x1,y1`` table.
        transform: Applied to each image. It must not move the pixels if there are boxes.
        max_side: As in :func:`read_image`. Boxes shrink with their images.
        indices: Give each label as its index in ``classes``, and -1 for ``None``.

    Attributes:
        examples: Each file's path, name, label and box.
        classes: The labels, sorted.
    """

    def __init__(
        self,
        folder: StrPath,
        labels: StrPath | None = None,
        boxes: StrPath | None = None,
        transform: Callable | None = None,
        max_side: int | None = None,
        indices: bool = False,
    ):
        self.examples = find_examples(folder, labels, boxes)
        self.classes = class_names(self.examples)
        self.transform, self.max_side = transform, max_side
        self._boxed = boxes is not None
        self._indices = (
            {name: i for i, name in enumerate([None, *self.classes], -1)} if indices else None
        )

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> tuple:
        path, _, label, box = self.examples[index]
        photo = read_photo(path, self.max_side, box)
        image = self.transform(photo.image) if self.transform else photo.image
        target = label if self._indices is None else self._indices[label]
        return (image, target, photo.box) if self._boxed else (image, target)


class MaskedFolder(Dataset):
    """Images with the masks that ``gesturetorch segment`` wrote, as ``(image, mask)``.

    Args:
        images: A folder. The image ``a/b.jpg`` has its mask at ``a/b.png`` under ``masks``.
        masks: Another folder, which may lie inside ``images``.
        transform: Takes and returns an image and its ``(H, W)`` ``bool`` mask, which is a
            ``tv_tensors.Mask``.
    """

    def __init__(self, images: StrPath, masks: StrPath, transform: Callable | None = None):
        self.transform = transform
        images, masks = Path(images).resolve(), Path(masks).resolve()
        pairs = [
            (path, masks / png_name(path.relative_to(images).as_posix()))
            for path in find_images(images)
        ]
        mask_paths = {mask for _, mask in pairs}
        self.pairs = [(path, mask) for path, mask in pairs if path not in mask_paths]
        if missing := [mask for _, mask in self.pairs if not mask.is_file()]:
            raise ValueError(f"{len(missing)} images have no mask, such as {missing[0]}")

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image_path, mask_path = self.pairs[index]
        image = read_image(image_path)
        mask = read_mask(mask_path, (image.shape[1], image.shape[2])).mask
        if self.transform is None:
            return image, mask
        from torchvision.tv_tensors import Mask

        # Given a second plain tensor, torchvision would move the image and leave the mask behind.
        return self.transform(image, Mask(mask))


def collate_lists(samples: Sequence[tuple]) -> tuple[list[Any], ...]:
    """A ``collate_fn`` for images of mixed sizes: each field of the samples as a list."""
    return tuple(list(field) for field in zip(*samples, strict=True))
