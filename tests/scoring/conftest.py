import numpy as np
import pytest

from faceyolo.data.synthetic import write_synthetic_wider
from faceyolo.faces import Faces


@pytest.fixture
def make_faces():
    def make(boxes, scores, landmarks=None, labels=None):
        count = len(scores)
        return Faces(
            np.array(boxes, np.float32).reshape(-1, 4),
            np.array(scores, np.float32),
            np.zeros((count, 0, 2), np.float32) if landmarks is None else np.array(landmarks, np.float32),
            np.array([0] * count if labels is None else labels, np.int64),
        )

    return make


@pytest.fixture(scope="session")
def cartoon_wider(tmp_path_factory):
    """Six validation pictures, three in an even event and three in an odd one."""
    return write_synthetic_wider(tmp_path_factory.mktemp("cartoons"), train=2, val=6)


@pytest.fixture
def utils_on_path(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "utils")
