import subprocess
import sys

import pytest

from faceyolo import resources
from faceyolo.config.reading import parse_yaml
from faceyolo.data.dataset import load_dataset
from faceyolo.errors import InputError

FILES = {
    "set/train/images/a.jpg": None,
    "set/train/labels/a.txt": "0 .5 .5 .2 .2" + " .5 .5" * 5,
    "set/valid/images/b.jpg": None,
    "set/valid/labels/b.txt": "0 .5 .5 .2 .2",
    "set/train.txt": '\ufeff# mine\r\n".\\train\\images\\a.jpg" \r\n\r\n./train/images/a.jpg\r\n',
    "set/lists/val.txt": "valid/images/b.jpg",
}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("set/d.yaml", "train: train/images\nval: valid/images\nnc: 1\nnames: ['face']"),
        ("set/d.yaml", "\ufefftrain: .\\train\\images\\\r\nval: ['valid\\images']\r\n"),
        ("set/d.yml", "train: train.txt\nval: lists/val.txt"),
        ("set/d.yaml", "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nroboflow: {version: 1}"),
        (
            "set/d.yaml",
            "path: set\ntrain: train/images\nval: valid/images\ntest:\nnames:\n  0: face\nkpt_shape: [5, 2]",
        ),
        ("data/d.yaml", "train: ./set/train/images\nval: ./set/valid/images"),
        ("other/d.yaml", "path: ../set\ntrain: train\nval: valid"),
        ("d.yaml", "path: set"),
    ],
)
def test_paths_work_from_any_folder(lay_out, tmp_path, monkeypatch, name, text):
    folder = lay_out(FILES | {name: text})
    monkeypatch.chdir(tmp_path)
    dataset = load_dataset(folder / name)
    images = dataset.train + dataset.val
    assert [(image.path.name, image.faces.landmarks.shape) for image in images] == [
        ("a.jpg", (1, 5, 2)),
        ("b.jpg", (1, 5, 2)),
    ]
    assert (len(dataset.val), dataset.names, dataset.ground_truth) == (1, ["face"], None)


def test_download_is_never_run(lay_out, tmp_path):
    folder = lay_out({"data.yaml": f"train: gone\ndownload: |\n  touch {tmp_path}/ran\n"})
    with pytest.raises(InputError, match="gone does not exist"):
        load_dataset(folder)
    assert not (tmp_path / "ran").exists()


def test_class_names_stay_text(lay_out):
    folder = lay_out(FILES | {"data.yaml": "path: set\nnames: {1: yes, 0: no, 2: 7, '3': 007}"})
    assert load_dataset(folder).names == ["no", "yes", "7", "007"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: set\nvalid: set", "did you mean 'val'"),
        ("path: set\nnc: 2\nnames: [face]", "nc is 2"),
        ("path: set\nnames: {1: face}", "numbered from 0"),
        ("path: set\nkpt_shape: [5, 4]", "kpt_shape"),
        ("path: set\nkpt_shape: [5, 2]\nflip_idx: [0, 0, 1, 2, 3]", "flip_idx"),
        ("path: set\nflip_idx: [1, 0]", "flip_idx has 2"),
        ("nc: 1", "`train` and `val` are missing"),
        ("train:set", "space after the colon"),
        pytest.param(
            "train: C:\\x", "Windows drive", marks=pytest.mark.skipif(sys.platform == "win32", reason="valid")
        ),
    ],
)
def test_mistakes_are_named(lay_out, text, message):
    with pytest.raises(InputError, match=f"data.yaml.*{message}"):
        load_dataset(lay_out(FILES | {"data.yaml": text}))


@pytest.mark.parametrize("name", ["widerface", "widerface.yaml", "data/widerface.yaml", "data/widerface"])
def test_the_shipped_yaml_says_how_to_get_wider_and_then_finds_it(lay_out, root, tmp_path, monkeypatch, name):
    shipped = lay_out({"data/widerface.yaml": (root / "data/widerface.yaml").read_text()})
    monkeypatch.setattr(resources, "SHIPPED", shipped)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="faceyolo download widerface"):
        load_dataset(name)
    (shipped / "data/widerface").symlink_to(lay_out(FILES) / "set")
    assert len(load_dataset(name).train) == 1


def test_plain_values_read_as_people_mean_them():
    values = parse_yaml("[1e-3, 5E+2, .5, -1., +3, 010, 12:30, 2024-01-01, no, False, None, ~, '1e-3']", "f")
    assert values == [0.001, 500.0, 0.5, -1.0, 3, "010", "12:30", "2024-01-01", "no", False, "None", None, "1e-3"]
    assert parse_yaml("a: &base {x: 1, y: 2}\nb: {<<: *base, y: 3}", "f")["b"] == {"x": 1, "y": 3}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "f:3: 'a' was already set on line 1"),
        ("a:\n\t- 1", "f:2: .*tab"),
        ("a:\xa01\nb: 2", "f:2: .*no-break space"),
        ("a:\t1", "f:1: .*tab"),
        ('a: "C:\\data"', "f:1: .*backslash"),
        ('a: "C:\\Users"', "f:1: .*backslash"),
        ('a: 1\nb: "faces\\train"', "f:2: .*backslash"),
        ('a: "faces\\new"', "f:1: .*backslash"),
        ("a: [1,\n2\nb: 3", "f:3: .*from line 1"),
        ("a: !!python/name:os.getcwd", "tag .* is not allowed"),
        ("a: !!int x", "not valid YAML"),
        ("a: \0", "control character"),
        ("a: &a [*a]", "not defined above"),
        ("[" * 10_000, "limit of 32 levels"),
        (CHAIN, "limit of 32 levels"),
        (BOMB, "limit of 50,000 values"),
    ],
    ids=lambda value: value[:20].replace("\0", ""),
)
def test_refused_yaml(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "f")


def test_reading_labels_needs_no_torch(root):
    modules = ", ".join(f"faceyolo.data.{name}" for name in ("dataset", "checking", "converting", "downloading"))
    code = f"import sys, faceyolo.data.synthetic, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=root).returncode == 0
