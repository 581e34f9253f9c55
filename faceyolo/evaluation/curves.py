"""The picture of WIDER FACE's three precision-recall curves."""

from pathlib import Path

from faceyolo.errors import InputError
from faceyolo.evaluation.widerface import WiderScores
from faceyolo.plotting import chart, is_our_chart


def save_curves(path: Path, scores: WiderScores, title: str) -> None:
    if path.exists() and not is_our_chart(path):
        raise InputError(f"{path} exists and faceyolo did not draw it; move it away")
    with chart(path, panel=(5.2, 4.4)) as (figure, (axes,)):
        # Fixed margins spare the layout engine's extra pass, a large share of this command's time.
        figure.set_layout_engine(None)
        figure.subplots_adjust(left=0.115, right=0.965, bottom=0.11, top=0.885)
        for subset, curve in scores.curves.items():
            reached = curve.recall > 0
            axes.plot(curve.recall[reached], curve.precision[reached], label=f"{subset.title()}, AP {curve.ap:.2%}")
        axes.set(xlim=(0, 1), ylim=(0, 1.01), xlabel="Recall", ylabel="Precision")
        axes.set_title(title, y=1.01)
        axes.legend(loc="lower left")
