import json
import os
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder
from matplotlib.cbook import get_sample_data

from faceyolo.data.synthetic import write_synthetic_wider


@pytest.fixture(scope="module")
def installed(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(root)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_one_package_and_small_weights(installed):
    assert [path.name for path in installed.iterdir() if path.suffix != ".dist-info"] == ["faceyolo"]
    assert 0 < sum(path.stat().st_size for path in (installed / "faceyolo/shipped/weights").iterdir()) < 5e6


def test_the_wheel_detects_and_trains_beside_a_users_own_packages(installed, tmp_path):
    for name in ("models", "utils", "data", "weights"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise RuntimeError('this is not faceyolo')")
    write_synthetic_wider(tmp_path / "cartoons", train=4, val=0)

    def python(*words):
        env = os.environ | {"PYTHONPATH": str(installed)}
        done = subprocess.run([sys.executable, *words], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert python("-c", "import faceyolo; print(faceyolo.__file__)").startswith(str(installed))
    python("-m", "faceyolo", "detect", "--source", get_sample_data("grace_hopper.jpg", asfileobj=False))
    (picture,) = json.loads((tmp_path / "runs/detect/exp/faces.json").read_text())
    assert len(picture["faces"]) == 1

    flags = ["--data", "cartoons", "--weights", "faceyolo-n.pt", "--steps", "2", "--img-size", "64"]
    assert "Finished 2 steps" in python("-m", "faceyolo", "train", *flags)
