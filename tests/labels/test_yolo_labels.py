import numpy as np
import pytest
from numpy.testing import assert_allclose

from faceyolo.data.dataset import load_dataset, read_dataset
from faceyolo.data.formats import text
from faceyolo.errors import InputError

BOX = "0 .5 .5 .2 .2"
PAIRS = BOX + " .45 .45 .55 .45 .5 .5 -0.005 -0.01 .55 .55"
TRIPLES = BOX + " .45 .45 2 .55 .45 1 .5 .5 2.000000 .3 .3 0 .55 .55 2"


@pytest.fixture
def read(lay_out):
    def read(rows, settings="", **options):
        files = {"images/a.jpg": None, "labels/a.txt": rows, "data.yaml": "train: images\n" + settings}
        return read_dataset(lay_out(files), **options)

    return read


def test_five_columns_are_a_face_without_landmarks(read):
    dataset, findings = read(BOX)
    assert_allclose(dataset.train[0].faces.boxes, [[80, 40, 120, 60]], atol=1e-4)
    assert dataset.train[0].faces.landmarks.shape == (1, 0, 2)
    assert (dataset.landmarks, dataset.names, findings) == (0, ["face"], [])


@pytest.mark.parametrize(
    "rows",
    [
        PAIRS,
        TRIPLES,
        f"\ufeff{PAIRS}\r\n",
        PAIRS.replace(" ", "\t") + "\r",
        f"\n  {PAIRS}  \t\n\n\n",
        f"# class cx cy w h\n{PAIRS} # checked\n",
        PAIRS.replace(" ", "\xa0"),
        "0.0" + PAIRS[1:].replace(".2", "2E-1"),
    ],
)
def test_each_spelling_gives_the_same_face(read, rows):
    dataset, findings = read(rows)
    faces = dataset.train[0].faces
    assert_allclose(faces.boxes, [[80, 40, 120, 60]], atol=1e-4)
    assert_allclose(faces.landmarks, [[[90, 45], [110, 45], [100, 50], [0, 0], [110, 55]]], atol=1e-4)
    assert faces.visible.tolist() == [[True, True, True, False, True]]
    assert (faces.boxes.dtype, faces.landmarks.dtype, faces.labels.dtype) == (np.float32, np.float32, np.int64)
    assert not findings


def test_a_coordinate_of_zero_is_present_but_a_row_of_zeros_is_not(read):
    dataset, findings = read(BOX + " 0 0 0 .5 .5 0 1 1 .5 .5\n0 .2 .2 .1 .1" + " 0" * 10)
    assert dataset.train[0].faces.visible.sum(1).tolist() == [5, 0]
    assert len(findings) == 1


@pytest.mark.parametrize(("count", "point"), [(4, " .5 .4"), (4, " .5 .4 2"), (17, " .5 .4 2"), (68, " .5 .4")])
def test_any_landmark_count(read, count, point):
    flip = list(range(count))[::-1]
    dataset, _ = read(BOX + point * count, f"kpt_shape: [{count}, {len(point.split())}]\nflip_idx: {flip}")
    assert (dataset.landmarks, dataset.flip_idx) == (count, flip)
    assert_allclose(dataset.train[0].faces.landmarks, [[[100, 40]] * count], atol=1e-4)


def test_two_classes_one_without_landmarks(read):
    rows, settings = f"{PAIRS}\n1 .2 .2 .1 .1", "nc: 2\nnames: [face, hand]"
    dataset, _ = read(rows, settings)
    assert dataset.names == ["face", "hand"]
    assert dataset.train[0].faces.labels.tolist() == [0, 1]
    assert dataset.train[0].faces.visible.sum(1).tolist() == [4, 0]
    dataset, _ = read(rows, settings, single_class=True)
    assert (dataset.names, dataset.train[0].faces.labels.tolist()) == (["face"], [0, 0])


def test_bad_rows_are_repaired_one_by_one_and_placed(read):
    dataset, findings = read(f"{BOX}\n{PAIRS}\n\n0 .95 .5 .2 .2\n0 .3 .3 0 .2\n0 1.5 .5 .2 .2\n0 .9 .9 .2 .2")
    faces = dataset.train[0].faces
    assert_allclose(faces.boxes, [[80, 40, 120, 60], [170, 40, 200, 60], [160, 80, 200, 100]], atol=1e-4)
    assert faces.visible[0].sum() == 4
    assert {finding.place.rpartition("/")[2]: finding.kind for finding in findings} == {
        "a.txt:1": "duplicate rows merged",
        "a.txt:4": "boxes clipped to the picture",
        "a.txt:5": "boxes without width or height dropped",
        "a.txt:6": "boxes outside the picture dropped",
    }


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 100 50 40 20", "pixels"),
        (BOX + " 90 45" * 5, "pixels"),
        ("0 0,5 0,5 0,2 0,2", "decimals with a point"),
        ("0,.5,.5,.2,.2", "spaces between"),
        ("face .5 .5 .2 .2", "'face' is not a usable number"),
        ("0 nan .5 .2 .2", "'nan'"),
        ("0 1e99 .5 .2 .2", "'1e99'"),
        (BOX + " .9", "6 numbers"),
        (BOX + " .5 .5 2" * 4, "kpt_shape"),
        (BOX + " .5 .5 7" * 5, "third value"),
        (".5 .5 .2 .2 0", "must be the class"),
        ("-1 .5 .5 .2 .2", "must be the class"),
        ("1 .5 .5 .2 .2", "count from 0"),
    ],
)
def test_errors_give_file_line_and_cause(read, row, cause):
    with pytest.raises(InputError, match=rf"a\.txt:3: .*{cause}"):
        read(f"{BOX}\n\n{row}\n{BOX}", "nc: 1")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_utf16_is_named(read, encoding):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read(BOX.encode(encoding))


def test_limits(read, monkeypatch):
    with pytest.raises(InputError, match="100,000 characters"):
        read("0 " * 60_000)
    monkeypatch.setattr(text, "MAX_LINES", 10)
    with pytest.raises(InputError, match="limit of 10 lines"):
        read(f"{BOX}\n" * 11)


def test_each_picture_finds_its_own_labels(lay_out):
    pairs = {
        "images/a.jpg.rf.1.jpg": "labels/a.jpg.rf.1.txt",
        "images/one/b.JPG": "labels/one/b.txt",
        "images/two/b.jpg": "labels/two/b.txt",
        "images/deep/images/c.jpg": "images/deep/labels/c.txt",
        "images/人脸/[지단] (1).jpg": "images/人脸/[지단] (1).txt",
    }
    files = {label: f"{number} .5 .5 .2 .2" for number, label in enumerate(pairs.values())}
    folder = lay_out(dict.fromkeys(pairs) | files | {"images/._a.jpg": b"\0", "labels/classes.txt": "face"})
    (folder / "images/one/loop").symlink_to(folder / "images")
    found = {image.path: image.faces.labels.tolist() for image in load_dataset(folder).train}
    assert found == {folder / name: [number] for number, name in enumerate(pairs)}


def test_background_stays_and_bad_pictures_go(lay_out, capsys):
    files = {"a.jpg": None, "a.txt": BOX, "b.jpg": None, "b.txt": "", "c.jpg": None, "d.jpg": b"", "d.txt": BOX}
    dataset = load_dataset(lay_out(files | {"e.txt": BOX}))
    assert [(image.path.stem, len(image.faces)) for image in dataset.train] == [("a", 1), ("b", 0), ("c", 0)]
    summary = capsys.readouterr().err
    assert "used as background: 1" in summary
    assert "d.jpg" in summary
    assert "label files without a picture: 1" in summary


def test_pictures_without_any_labels_are_refused(lay_out):
    with pytest.raises(InputError, match="no labels"):
        load_dataset(lay_out({"images/a.jpg": None, "label/a.txt": BOX}))


def test_fractions_refer_to_the_upright_picture(lay_out, picture):
    (image,) = load_dataset(lay_out({"a.jpg": picture(orientation=6), "a.txt": BOX})).train
    assert (image.width, image.height) == (100, 200)
    assert_allclose(image.faces.boxes, [[40, 80, 60, 120]], atol=1e-4)


def test_an_edit_of_the_same_length_is_seen(lay_out):
    folder = lay_out({"a.jpg": None, "a.txt": BOX})
    load_dataset(folder)
    (folder / "a.txt").write_text(BOX.replace(".2", ".4"))
    assert_allclose(load_dataset(folder).train[0].faces.boxes, [[60, 30, 140, 70]], atol=1e-4)
    assert sorted(path.name for path in folder.iterdir()) == ["a.jpg", "a.txt"]
