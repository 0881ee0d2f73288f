"""Convert the public source archives of the shipped weights to a training folder.

python scripts/training/import_sources.py SOURCES DIRECTORY
"""

import argparse
import gzip
import json
import re
import tarfile
import zlib
from collections import defaultdict
from io import BytesIO
from pathlib import Path

from annotations import Record, compute_fraction_inside, enclose_keypoints, write_records
from PIL import Image

# One published box may cover two hands in these sources.
_MERGED_BOXES = ("bisindo", "signs_words")
# These sources have visible hands without a box.
_INCOMPLETE = ("bisindo", "openimages", "rumia", "subhi", "gloves", "gloves2")
# Other sources keep their labels under a prefix, as auxiliary classes that shape the embedding.
_BUILTIN_GESTURES = ("hagrid", "hagrid_crops")
# Percentages of validation and test images. Only hand-free sources need a large test split.
_SPLIT_PERCENTAGES = {"portraits": (15, 25), "negatives": (10, 10)}


def choose_split(entry: Record) -> str:
    """Hash the original photo's name, which its augmented copies and its crops share."""
    name = re.sub(r"(_jpe?g|_png)?\.rf\..*|\.\w+$", "", Path(entry["origin"]).name)
    validation, test = _SPLIT_PERCENTAGES.get(entry["source"], (5, 1))
    bucket = zlib.crc32(name[:36].encode() if "hagrid" in entry["source"] else name.encode()) % 100
    return "validation" if bucket < validation else "test" if bucket >= 100 - test else "train"


def convert_entry(entry: Record) -> Record:
    """Match the published boxes of one image with its keypoints, in pixels."""
    source, size = entry["source"], entry["size"]
    boxes = None if source in _MERGED_BOXES else entry["boxes"]
    hands = [
        {"box": [round(value * length, 1) for value, length in zip(box, size * 2, strict=True)]}
        for box in boxes or []
    ]
    for points in (entry["landmarks"] or []) if boxes != [] else []:
        keypoints = [[round(x * size[0], 1), round(y * size[1], 1)] for x, y in points]
        matches = [hand for hand in hands if compute_fraction_inside(keypoints, hand["box"]) > 0.6]
        if matches:
            matches[0].setdefault("keypoints", keypoints)
        elif boxes is None:
            hands.append({"box": enclose_keypoints(keypoints), "keypoints": keypoints})
    if entry["gesture"] and len(hands) == 1:
        prefix = "" if source in _BUILTIN_GESTURES else f"{source}/"
        hands[0]["gesture"] = prefix + entry["gesture"]
    return {
        "file": entry["file"],
        "source": source,
        "split": choose_split(entry),
        "complete": boxes is not None and source not in _INCOMPLETE,
        "cropped": source == "hagrid_crops",
        "hands": hands,
    }


def import_masks(archive_path: Path, directory: Path, records: list[Record]) -> None:
    """Give each mask ``masks/SOURCE/NUMBER_HAND.png`` to the hand whose box holds its center."""
    masks = defaultdict(list)
    with tarfile.open(archive_path) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            name = member.name.removeprefix("masks/").rpartition("_")[0]
            masks[name].append(Image.open(BytesIO(archive.extractfile(member).read())).convert("1"))
    for record in records:
        numbers = None
        for mask in filter(Image.Image.getbbox, masks[record["file"].rpartition(".")[0]]):
            x0, y0, x1, y1 = box = mask.getbbox()
            for number, hand in enumerate(record["hands"], 1):
                if compute_fraction_inside([((x0 + x1) / 2, (y0 + y1) / 2)], hand["box"]):
                    numbers = numbers or Image.new("L", mask.size)
                    numbers.paste(number, mask=mask)
                    hand["box"] = box
                    break
        if numbers:
            record["mask"] = f"masks/{record['file']}.png"
            (directory / record["mask"]).parent.mkdir(parents=True, exist_ok=True)
            numbers.save(directory / record["mask"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sources", type=Path, help="holds index.jsonl.gz, masks.tar.gz, and a tar for each source"
    )
    parser.add_argument("directory", type=Path)
    arguments = parser.parse_args()
    for path in sorted(arguments.sources.glob("*.tar")):
        with tarfile.open(path) as archive:
            archive.extractall(arguments.directory, filter="data")
    with gzip.open(arguments.sources / "index.jsonl.gz") as lines:
        records = [convert_entry(json.loads(line)) for line in lines]
    import_masks(arguments.sources / "masks.tar.gz", arguments.directory, records)
    write_records(arguments.directory, (x for x in records if x["hands"] or x["complete"]))


if __name__ == "__main__":
    main()
