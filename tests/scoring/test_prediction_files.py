from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faceyolo.errors import InputError
from faceyolo.evaluation.prediction_files import prediction_rows, read_prediction, read_predictions, write_prediction

CLEAN = "a_1\n2\n1 2.5 30 40 0.9\n-5 6 7 8 0.25\n"


def read(folder, text):
    (folder / "a_1.txt").write_bytes(text.encode())
    return read_prediction(folder / "a_1.txt")


def test_written_files_keep_fractions_and_put_the_best_first(tmp_path, make_faces):
    faces = make_faces([[1.25, 2, 11.75, 22], [5, 5, 6, 6]], [0.25, 0.5])
    write_prediction(tmp_path, "0--人/a.rf.1", prediction_rows(faces))
    write_prediction(tmp_path, "0--人/b", prediction_rows(faces[:0]))
    assert (tmp_path / "0--人/b.txt").read_text() == "b\n0\n"
    found = read_predictions(tmp_path, ["0--人/a.rf.1", "0--人/b"])
    assert found["0--人/a.rf.1"].tolist() == [[5, 5, 1, 1, 0.5], [1.25, 2, 10.5, 20, 0.25]]
    assert found["0--人/b"].shape == (0, 5)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "\xa0"),
        "\n" + CLEAN.replace("\n", "  \n\n"),
        CLEAN.rstrip(),
        CLEAN.replace("a_1", "C:\\val\\0--Parade\\a_1.jpg"),
        CLEAN.replace("\n2\n", "\n2.0\n").replace("0.25", "2.5E-01"),
        "# my detector\n" + CLEAN,
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text).tolist() == [[1, 2.5, 30, 40, 0.9], [-5, 6, 7, 8, 0.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty or cut short"),
        (CLEAN[:-14], "line 2: the count is '2' but 1 row"),
        (CLEAN[:-6], "line 4: expected x y w h score"),
        (CLEAN.replace("a_1", "b_2"), "line 1: expected the image's name"),
        (CLEAN.replace("0.25", "0,25"), "line 4: .* decimal points"),
        (CLEAN.replace("0.9", "nan"), "line 3: .* finite"),
        (CLEAN.replace("30", "1e999"), "line 3: .* finite"),
        ("a_1\n1\n0 1 2 3 4 0.5\n", "line 3: .* five"),
    ],
)
def test_faults_name_file_and_line(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"a_1\.txt.*{message}"):
        read(tmp_path, text)


@given(st.integers(0, len(CLEAN)), st.integers(0, 3), st.text(max_size=3) | st.text("0123456789.e-_ \n#", max_size=3))
def test_any_edit_gives_rows_or_an_input_error(tmp_path_factory, start, removed, added):
    with suppress(InputError):
        rows = read(tmp_path_factory.mktemp("edit"), CLEAN[:start] + added + CLEAN[start + removed :])
        assert rows.shape[1] == 5 and np.isfinite(rows).all()
