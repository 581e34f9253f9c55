import pytest

from faceyolo.assigners.base import Assigner
from faceyolo.config.model import Choice


@pytest.mark.parametrize("rule", ["hungarian", "poto", "quality_atss", "task_aligned"])
@pytest.mark.parametrize(("side", "finest"), [(12, 4), (40, 16), (250, 16)])
def test_a_face_stays_off_levels_that_are_too_fine(rule, side, finest, grid, faces):
    predictions = grid([4, 16], 256)
    predictions.class_logits[:, predictions.priors.levels[1].span] = -30  # only the fine level has learned anything
    assigner = Assigner.create(Choice(type=rule, largest=8))
    matches = assigner(predictions, faces([[2, 2, 2 + side, 2 + side]]))
    assert predictions.priors.strides[matches.priors].min() == finest
