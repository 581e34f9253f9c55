import errno
import re
import zipfile
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from faceyolo.errors import InputError
from faceyolo.models.checkpoint import load_checkpoint, save_checkpoint
from faceyolo.models.fuse import fuse

# Written once by save_checkpoint. Never rewrite it: it stands for the files that users have.
FORMAT_1 = Path(__file__).with_name("format-1.pt")


def test_format_1_still_opens():
    network, training = load_checkpoint(FORMAT_1)
    predictions = network(torch.linspace(0, 1, 3 * 16 * 16).view(1, 3, 16, 16))
    assert (network.config.names, network.config.conf, training) == (["face", "mask"], 0.4, {"epoch": 3})
    assert predictions.boxes[0, 21].tolist() == pytest.approx([1.9727, 3.4838, 6.9924, 7.2212], abs=1e-3)
    assert predictions.landmarks[0, 21].flatten().tolist() == pytest.approx([9.7622, 0.5229, 7.2338, 3.5198], abs=1e-3)
    assert predictions.scores[0, 21].tolist() == pytest.approx([0.19035, 0.18993], abs=1e-4)


def test_round_trip(small, tmp_path):
    network, path = small(nc=2, names=["人脸", "b"], landmarks=3, activation="relu"), tmp_path / "new" / "last"
    save_checkpoint(path, network.train(), {"step": 7, "momentum": {0: torch.ones(2)}})
    random_state = torch.get_rng_state()
    loaded, training = load_checkpoint(path)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert loaded.config == network.config.updated() and not loaded.training
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), atol=0, rtol=0)
    assert training["step"] == 7 and training["momentum"][0].tolist() == [1, 1]
    assert torch.load(path, weights_only=True)["faceyolo_format"] == 1


def test_half_keeps_values_past_its_range(small, tmp_path):
    network = small()
    network.model[0].bn.running_var.fill_(1e6)
    save_checkpoint(tmp_path / "a.pt", network, half=True)
    assert torch.load(tmp_path / "a.pt")["weights"]["model.0.conv.weight"].dtype == torch.float16
    loaded = load_checkpoint(tmp_path / "a.pt").network
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), atol=1e-3, rtol=0)


def test_failed_saves_leave_the_previous_file(small, tmp_path, monkeypatch):
    network, path = small(), tmp_path / "last.pt"
    save_checkpoint(path, network)
    before = path.read_bytes()

    def fill_disk(file, contents):
        with file.open("wb") as opened:
            opened.write(contents[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", fill_disk)
        save_checkpoint(path, network)
    with pytest.raises(TypeError, match="Path"):
        save_checkpoint(path, network, {"data": tmp_path})
    with pytest.raises(ValueError, match="fused"):
        save_checkpoint(path, fuse(network))
    network.model[0].bn.running_mean[0] = float("nan")
    with pytest.raises(InputError, match=r"model\.0\.bn\.running_mean is not finite"):
        save_checkpoint(path, network)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.update(faceyolo_format=2), "format 2.*upgrade"),
        (lambda file: file.update(faceyolo_format="one"), "not laid out"),
        (lambda file: file.pop("weights"), "not laid out"),
        (lambda file: file["config"].update(landmarks=4), "do not fit"),
        (lambda file: file["config"].update(nc=0), "nc"),
        (lambda file: file["weights"].pop("model.0.stem_1.bn.bias"), "bn.bias is missing"),
        (lambda file: file["weights"]["model.0.stem_1.bn.bias"].fill_(float("inf")), "not finite"),
    ],
)
def test_edited_checkpoint_is_refused(tmp_path, change, message):
    contents = torch.load(FORMAT_1)
    change(contents)
    torch.save(contents, tmp_path / "a.pt")
    with pytest.raises(InputError, match=rf"a\.pt.*{message}"):
        load_checkpoint(tmp_path / "a.pt")


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("photos/notes.txt", "hello")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "write",
    [
        lambda path: None,
        lambda path: path.touch(),
        lambda path: path.write_text("<html>Not found</html>"),
        lambda path: path.write_bytes(FORMAT_1.read_bytes()[:3000]),
        write_zip,
        lambda path: torch.save(torch.ones(3), path),
        lambda path: torch.save({"model": torch.nn.Linear(1, 1).state_dict()}, path),
        lambda path: torch.save({"model": torch.nn.Linear(1, 1)}, path),
        lambda path: torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1)).save(str(path)),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, write):
    write(tmp_path / "a.pt")
    with pytest.raises(InputError, match=re.escape(str(tmp_path / "a.pt"))):
        load_checkpoint(tmp_path / "a.pt")


@given(position=st.integers(0, FORMAT_1.stat().st_size - 1), bit=st.integers(0, 7))
def test_a_flipped_bit_is_noticed_or_harmless(tmp_path_factory, position, bit):
    damaged, path = bytearray(FORMAT_1.read_bytes()), tmp_path_factory.getbasetemp() / "flipped.pt"
    damaged[position] ^= 1 << bit
    path.write_bytes(damaged)
    try:
        network = load_checkpoint(path).network
    except InputError:
        return
    torch.testing.assert_close(network.state_dict(), torch.load(FORMAT_1)["weights"], check_dtype=False)
