import numpy as np
import pytest
from PIL import Image

from boltzkit import io

GREY = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 4)


def test_folder_of_images(tmp_path):
    (tmp_path / "cats").mkdir()
    Image.fromarray(GREY).save(tmp_path / "cats" / "10.PNG")
    Image.fromarray(GREY + 1).convert("RGB").save(tmp_path / "cats" / "2.bmp")
    Image.new("RGBA", (4, 3)).save(tmp_path / "clear.png")
    (tmp_path / "._junk.png").touch()
    (tmp_path / "notes.txt").touch()
    data = io.read(tmp_path)
    assert (data.image_shape, data.row_names) == ((3, 4), ["cats/2.bmp", "cats/10.PNG", "clear.png"])
    np.testing.assert_array_equal(data.values, [GREY.ravel() + 1, GREY.ravel(), [255] * 12])
    assert "skipped 1 other file" in data.description
    assert io.read(tmp_path, like=dict.fromkeys(range(36))).image_shape == (3, 4, 3)


def test_splits_colour_depth_and_rotation(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 3
    colour = np.dstack([GREY, GREY + 1, GREY + 2])
    stored = {"train": colour, "test": GREY.astype(np.uint16) * 256, "bits": GREY > 99}
    for name, pixels in stored.items():
        (tmp_path / name).mkdir()
        Image.fromarray(pixels[::-1, ::-1]).save(tmp_path / name / "a.png", exif=turned)
    for name, pixels in stored.items():
        np.testing.assert_array_equal(io.read(tmp_path, prefer=name).values, [pixels.ravel()])


def test_faults_are_named(tmp_path):
    with pytest.raises(ValueError, match="without images"):
        io.read(tmp_path)
    Image.fromarray(GREY).save(tmp_path / "a.png")
    Image.fromarray(GREY.T).save(tmp_path / "b.png")
    with pytest.raises(ValueError, match=r"a.png is 4 x 3 and b.png is 3 x 4"):
        io.read(tmp_path)
    (tmp_path / "b.png").write_text("not a picture")
    with pytest.raises(ValueError, match=r"b.png: It is truncated, damaged or not an image"):
        io.read(tmp_path)


def test_tile():
    rows = np.arange(12).reshape(3, 4)
    grid = [[0, 1, -1, 4, 5], [2, 3, -1, 6, 7], [-1] * 5, [8, 9, -1, -1, -1], [10, 11, -1, -1, -1]]
    assert io.tile(rows, fill=-1).tolist() == grid
    assert io.tile(rows[:, :3], gap=0).tolist() == rows[:, :3].tolist()
    assert io.tile(rows.reshape(2, 6), (2, 1, 3), columns=2, gap=0)[0].tolist() == [[0, 1, 2], [6, 7, 8]]
    with pytest.raises(ValueError, match="not images of shape"):
        io.tile(rows, (3, 3))


@pytest.mark.parametrize("values", [[0, 1, 1, 0], [-1, 1, 1, -1], [0, 255, 255, 0]])
def test_png_runs_from_black_to_white(tmp_path, values):
    io.write(tmp_path / "x.png", [values])
    with Image.open(tmp_path / "x.png") as picture:
        assert np.asarray(picture)[::256, ::256].tolist() == [[0, 255], [255, 0]]
