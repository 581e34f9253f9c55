"""Whatever a label file holds, reading it gives sound arrays or an InputError."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faceyolo.data.dataset import read_dataset
from faceyolo.errors import InputError

POINTS = " 15 25 0" * 5
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40], "keypoints": [5, 6, 2], "iscrowd": 0}],
    "categories": [{"id": 1, "name": "face"}],
}
SOUND = {
    "train/labels/a.txt": "0 .5 .5 .2 .2\n1 .4 .4 .2 .2" + " .4 .4 2" * 5,
    "train/label.txt": f"# a.jpg\n10 20 30 40{POINTS} 1\n1 2 3 4\n# b.jpg\n",
    "train/labelv2.txt": f"# a.jpg 200 100\n10 20 30 40{POINTS}\n1 2 3 4 1\n",
    "wider_face_split/wider_face_train_bbx_gt.txt": "a.jpg\n1\n1 2 3 4 0 0 0 1 0 0\nb.jpg\n0\n0 0 0 0 0 0 0 0 0 0\n",
    "train/annotations.json": json.dumps(COCO),
    "list.txt": "train/images/a.jpg\ntrain/images/b.jpg\n",
    "data.yaml": "path: .\ntrain: [train/images]\nnc: 1\nnames: {0: &a face}\nkpt_shape: [2, 3]\nflip_idx: [1, 0]\n",
}
WORDS = [
    *["0", "-1", "1", "2", ".5", "1e9", "-1e9", "1e-44", "1e39", "nan", "-inf", "null", "true", "9" * 5000],
    *["", "[]", "{}", "*a", "&a", "<<", "!!int", "~x", "..", "a.jpg", "x" * 300 + ".jpg"],
    *"[]{}:,#\"'?-/\\² \n\t\0\x0c\x1c\u2028\ufeff",
]
EDITS = st.lists(st.tuples(st.integers(0, 200), st.sampled_from(WORDS) | st.text(max_size=4)), min_size=1, max_size=3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SOUND)
@given(edits=EDITS)
def test_edited_files(lay_out, name, edits):
    words = re.findall(r"[\w.]+|\W", SOUND[name])
    for position, word in edits:
        words[position % len(words)] = word
    files = {"train/images/a.jpg": None, "train/images/b.jpg": None, "train/images/a.txt": "0 .5 .5 .1 .1"}
    folder = lay_out(files | {name: "".join(words)})
    try:
        dataset, _ = read_dataset(folder / name if name == "list.txt" else folder)
    except InputError as error:
        assert str(folder) in str(error)
        return
    for image in dataset.train:
        faces, size = image.faces, np.array([image.width, image.height])
        assert (faces.boxes >= 0).all() and (faces.boxes[:, :2] < faces.boxes[:, 2:]).all()
        assert (faces.boxes[:, 2:] <= size).all()
        assert faces.landmarks.shape == (len(faces), dataset.landmarks, 2)
        assert np.isfinite(faces.landmarks).all() and not faces.landmarks[~faces.visible].any()
        assert set(faces.labels.tolist()) <= set(range(len(dataset.names)))
