import json

import pytest

from faceyolo.data.dataset import load_dataset, read_dataset
from faceyolo.data.synthetic import write_synthetic_wider
from faceyolo.errors import InputError
from faceyolo.evaluation.widerface import load_ground_truth

OFFICIAL_PATH = "wider_face_split/wider_face_train_bbx_gt.txt"
PICTURES = dict.fromkeys(f"WIDER_train/images/0--A/{name}.jpg" for name in "abc")
OFFICIAL = """0--A/a.jpg
2
50 20 10 10 0 0 0 1 0 0
10 20 30 40 2 0 0 0 0 0
0--A/b.jpg
0
0 0 0 0 0 0 0 0 0 0
0--A/c.jpg
1
0 0 0 0 0 0 0 0 0 0
"""
RETINAFACE = f"""# 0--A/a.jpg
10 20 30 40 15 25 0.0 25 25 1.0 20 30 0.0 -1 -1 -1 25 40 1.0 0.9
50 20 10 10{" -1.0" * 16}
# 0--A/b.jpg
"""


def test_the_official_list_alone(lay_out):
    dataset, findings = read_dataset(lay_out(PICTURES | {OFFICIAL_PATH: OFFICIAL}))
    assert [len(image.faces) for image in dataset.train] == [2, 0, 0]
    assert dataset.train[0].faces.boxes.tolist() == [[50, 20, 60, 30], [10, 20, 40, 60]]
    assert dataset.train[0].faces.ignored.tolist() == [True, False]
    assert (dataset.landmarks, findings) == (0, [])


@pytest.mark.parametrize("place", ["WIDER_train/label.txt", "train/label.txt"])
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n").replace("/", "\\")])
def test_both_lists_are_merged_by_box_not_by_order(lay_out, place, saved):
    dataset, findings = read_dataset(lay_out(PICTURES | {OFFICIAL_PATH: saved(OFFICIAL), place: saved(RETINAFACE)}))
    faces = dataset.train[0].faces
    assert [len(image.faces) for image in dataset.train] == [2, 0, 0]
    assert faces.ignored.tolist() == [False, True]
    assert faces.visible.tolist() == [[True, True, True, False, True], [False] * 5]
    assert faces.landmarks[0].tolist() == [[15, 25], [25, 25], [20, 30], [0, 0], [25, 40]]
    assert not findings


def test_a_named_list_keeps_its_pictures_and_gains_invalid_boxes(lay_out):
    folder = lay_out(PICTURES | {OFFICIAL_PATH: OFFICIAL, "WIDER_train/few.txt": "# 0--A/a.jpg\n10 20 30 40"})
    (image,) = load_dataset(folder / "WIDER_train/few.txt").train
    assert image.faces.boxes[image.faces.ignored].tolist() == [[50, 20, 60, 30]]
    assert len(load_dataset(folder / OFFICIAL_PATH).train) == 3


def test_scrfd_rows_are_corners(lay_out, picture):
    rows = "# my name.jpg 1024 683\n100 100 150 160" + " 120 130 0.0" * 5 + "\n1 2 3 4 1\n5 6 7 8"
    (image,) = load_dataset(lay_out({"train/images/my name.jpg": picture(1024, 683), "train/labelv2.txt": rows})).train
    assert image.faces.boxes.tolist() == [[100, 100, 150, 160], [1, 2, 3, 4], [5, 6, 7, 8]]
    assert image.faces.ignored.tolist() == [False, True, False]
    assert image.faces.visible.sum(1).tolist() == [5, 0, 0]


@pytest.mark.parametrize(("stored", "listed"), [("\xe9", "e\u0301"), ("e\u0301", "\xe9")])
def test_names_from_a_mac(lay_out, stored, listed):
    (image,) = load_dataset(lay_out({f"{stored}.jpg": None, "label.txt": f"# {listed}.jpg\n1 2 3 4"})).train
    assert image.faces.boxes.tolist() == [[1, 2, 4, 6]]


def test_resized_turned_and_missing_pictures(lay_out):
    rows = "# a.jpg 400 200\n20 20 40 60\n# b.jpg 100 200\n1 1 5 5\n# gone.jpg 200 100\n1 1 1 1"
    dataset, findings = read_dataset(lay_out({"a.jpg": None, "b.jpg": None, "labelv2.txt": rows}))
    assert [image.faces.boxes.tolist() for image in dataset.train] == [[[10, 10, 20, 30]]]
    assert [finding.kind.split()[:2] for finding in findings] == [
        ["resized", "pictures,"],
        ["pictures", "turned"],
        ["missing", "or"],
    ]


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        (OFFICIAL_PATH, OFFICIAL.replace("\n2\n", "\n3\n"), r"gt.txt:1: .*reads '3', and 2 rows"),
        (OFFICIAL_PATH, OFFICIAL.replace("10 20 30 40 2", "10 20 30"), r"gt.txt:4: 8 numbers"),
        ("WIDER_train/label.txt", RETINAFACE + "# 0--A/c\n1 2 3 4", r"label.txt:5: expected `# folder"),
        ("WIDER_train/label.txt", "# 0--A/a.jpg\n0 .5 .5 .2 .2", r"label.txt:2: 5 numbers"),
        ("WIDER_train/label.txt", "# 0--A/a.jpg\n.5 .5 .2 .2\n.1 .1 .3 .3", r"label.txt:2: .*fractions"),
        ("WIDER_train/label.txt", "# 0--A/a.jpg 200 100\n50 50 20 20\n9 9 5 5", r"label.txt:2: .*corners"),
        ("WIDER_train/label.txt", "# other.jpg\n1 2 3 4", "no usable pictures.*other.jpg"),
    ],
)
def test_broken_lists(lay_out, name, rows, message):
    with pytest.raises(InputError, match=message):
        load_dataset(lay_out(PICTURES | {name: rows}))


def coco(**changes):
    face = {"image_id": 7, "category_id": 9, "bbox": [10, 20, 30, 40], "keypoints": [15, 25, 2, 3, 3, 0]}
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": "a.jpg", "width": 200, "height": 100}, {"id": 3, "file_name": "b.jpg"}],
            "annotations": [{"image_id": 7, "category_id": 2, "bbox": [1, 1, 5, 5], "iscrowd": 1}, face | changes],
            "categories": [{"id": 9, "name": "face"}, {"id": 2, "name": "hand"}],
        }
    )


@pytest.mark.parametrize(("names", "labels"), [("", [0, 1]), ("names: [face, hand]", [1, 0])])
def test_coco(lay_out, names, labels):
    files = {"annotations/keypoints_train2017.json": coco(), "train2017/a.jpg": None, "train2017/b.jpg": None}
    dataset = load_dataset(lay_out(files | {"data.yaml": f"train: annotations/keypoints_train2017.json\n{names}"}))
    faces = dataset.train[0].faces
    assert [len(image.faces) for image in dataset.train] == [2, 0]
    assert faces.boxes[1].tolist() == [10, 20, 40, 60]
    assert (faces.labels.tolist(), faces.ignored.tolist()) == (labels, [True, False])
    assert faces.landmarks[1].tolist() == [[15, 25], [0, 0]]
    assert dataset.names[labels[1]] == "face"


@pytest.mark.parametrize("names", ["", "names: [b\u00e9b\u00e9, other]"])
def test_a_category_is_one_class_whatever_blanks_and_accents_it_is_stored_with(lay_out, names):
    files = {"data.yaml": f"train: train\nval: val\n{names}"}
    for split, name in {"train": "b\u00e9b\u00e9", "val": " be\u0301be\u0301 "}.items():
        document = {
            "images": [{"id": 1, "file_name": "a.jpg"}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": [10, 20, 30, 40]}],
            "categories": [{"id": 1, "name": name}],
        }
        files |= {f"{split}/annotations.json": json.dumps(document), f"{split}/a.jpg": None}
    dataset = load_dataset(lay_out(files))
    assert dataset.names[0] == "b\u00e9b\u00e9" and len(dataset.names) == (2 if names else 1)
    assert dataset.val[0].faces.labels.tolist() == [0]


def test_roboflows_heading_is_not_a_class(lay_out):
    categories = [{"id": 0, "name": "faces", "supercategory": "none"}]
    categories += [{"id": number, "name": f"kind{number}", "supercategory": "faces"} for number in (2, 9)]
    text = json.dumps(json.loads(coco()) | {"categories": categories})
    assert load_dataset(lay_out({"train/_annotations.coco.json": text, "train/a.jpg": None})).names == [
        "kind2",
        "kind9",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (coco(image_id=8), r"annotations\.1: its image_id"),
        (coco(category_id=8), r"annotations\.1: its category_id"),
        (coco(bbox=[1, 2, 3]), r"annotations\.1\.bbox"),
        (coco(bbox=[1, 2, 3, float("nan")]), r"annotations\.1\.bbox"),
        (coco(keypoints=[1, 2, 3, 4]), r"annotations\.1: expected"),
        (coco()[:-5], "line 1"),
        ("[" * 100_000, "not COCO JSON"),
    ],
    ids=range(7),
)
def test_broken_coco(lay_out, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(lay_out({"train/_annotations.coco.json": text, "train/a.jpg": None}))


def test_real_wider_sample(wider_sample):
    dataset = load_dataset(wider_sample)
    assert (len(dataset.train), len(dataset.val), dataset.landmarks) == (64, 65, 5)
    assert dataset.ground_truth == wider_sample / "ground_truth"
    for split, images in (("train", dataset.train), ("val", dataset.val)):
        lines = (wider_sample / f"wider_face_split/wider_face_{split}_bbx_gt.txt").read_text().splitlines()
        rows = [line.split() for line in lines if len(line.split()) == 10]
        assert sum(len(image.faces) for image in images) == len(rows)
        assert sum(image.faces.ignored.sum() for image in images) == sum(row[7] == "1" for row in rows) > 0
        assert {image.faces.landmarks.shape[1:] for image in images} == {(5, 2)}


def test_the_synthetic_set_is_seeded_and_agrees_with_its_ground_truth(tmp_path):
    dataset, findings = read_dataset(write_synthetic_wider(tmp_path / "one", train=6, val=5))
    again = load_dataset(write_synthetic_wider(tmp_path / "two", train=1, val=5))
    assert (len(dataset.train), len(dataset.val), dataset.landmarks, findings) == (6, 5, 5, [])
    assert dataset.val[4].path.read_bytes() == again.val[4].path.read_bytes() != dataset.train[4].path.read_bytes()
    names = [f"{image.path.parent.name}/{image.path.stem}" for image in dataset.val]
    assert sorted(load_ground_truth(dataset.ground_truth).names) == sorted(names)
    for image in dataset.train:
        boxes, points = image.faces.boxes[:, None], image.faces.landmarks
        assert ((points > boxes[..., :2]) & (points < boxes[..., 2:])).all()
        assert (points[:, 0, 0] < points[:, 1, 0]).all()
