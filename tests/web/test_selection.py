import shutil

import pytest
from PIL import Image

from gesturetorch.web.selection import select_photos
from gesturetorch.web.store import Store

C = "sub/<b>c&amp;手.bmp"


def test_masks_and_external_links_are_excluded_and_collisions_are_listed(store, tmp_path, caplog):
    inside = Store(store.photo_directory, store.photo_directory / "masks", store.seeds, store.boxes)
    inside.masks.mkdir()
    Image.new("L", (120, 90)).save(inside.masks / "a.png")
    shutil.copy(store.photo_directory / "a.bmp", store.photo_directory / "a.jpg")
    (store.photo_directory / "link.bmp").symlink_to(
        shutil.copy(store.photo_directory / "a.bmp", tmp_path)
    )
    selection = select_photos(inside)
    assert selection.names == ["a.bmp", "a.jpg", "b.png", C]
    assert selection.collisions == {"a.jpg": "a.bmp"}
    assert "share a mask with another photo: a.jpg" in caplog.text
    assert "link.bmp" in caplog.text


def test_a_list_keeps_its_order_and_stays_in_the_folder(store, tmp_path, caplog):
    shutil.copy(store.photo_directory / "a.bmp", tmp_path / "other.bmp")
    listing = tmp_path / "list.txt"
    listing.write_text(
        f"./b.png\r\n../other.bmp\n\n{store.photo_directory}/a.bmp\nb.png\n", "utf-8-sig"
    )
    assert select_photos(store, listing).names == ["b.png", "a.bmp"]
    assert "other.bmp" in caplog.text


def test_a_report_gives_its_rows_or_its_worst(store, tmp_path):
    report = tmp_path / "report.csv"
    report.write_text(f'file,quality\nb.png,0.9\na.bmp,\n"{C}",0.0\n"{C}",0.0\n', "utf-8")
    assert select_photos(store, report).names == ["b.png", "a.bmp", C]
    assert select_photos(store, report, 5).names == [C, "b.png"]
    assert select_photos(store, report, 1).names == [C]


def test_nothing_to_show_and_masks_among_the_photos_are_errors(store, tmp_path):
    (tmp_path / "list.txt").write_text("gone.jpg")
    with pytest.raises(ValueError, match="holds no photos that"):
        select_photos(store, tmp_path / "list.txt")
    with pytest.raises(ValueError, match="folders of their own"):
        Store(store.photo_directory, store.photo_directory, store.seeds, store.boxes)
