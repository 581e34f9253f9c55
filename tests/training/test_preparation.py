import pytest

from faceyolo.training.preparation import prepare
from faceyolo.training.settings import Settings


@pytest.mark.parametrize(
    ("flags", "grids", "closeup_every"),
    [
        ({}, [3, 4, 2, 3], 0),
        ({"img_size": 128}, [1, 4, 2, 3], 0),
        ({"img_size": 256}, [2, 4, 2, 3], 0),
        ({"set": ["sheet_size=640"]}, [6, 4, 6, 3], 0),
        ({"set": ["sheet_grids=[1]", "closeup_every=2"]}, [1], 2),
        ({"set": ["largest_face=null"]}, [1, 4, 2, 3], 8),
    ],
)
def test_crops_suit_the_largest_face_on_the_sheets_that_are_really_cut(
    tiny, dataset, tmp_path, flags, grids, closeup_every
):
    (model := tmp_path / "model.yaml").write_text(tiny["fast"].read_text() + "largest_face: 112\n")
    (hyp := tmp_path / "hyp.yaml").write_text("sampler: crops\nimg_size: 640\n")
    recipe = prepare(Settings.from_flags({"data": "unused", "cfg": model, "hyp": hyp} | flags), dataset)[1]
    assert (recipe.sheet_grids, recipe.closeup_every) == (grids, closeup_every)
