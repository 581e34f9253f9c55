"""A tour without downloads: train on generated faces, test, evaluate, and then detect on a real photograph."""

import shlex
import subprocess
import sys
from pathlib import Path

from matplotlib.cbook import get_sample_data

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from faceyolo.data.synthetic import write_synthetic_wider  # noqa: E402
from faceyolo.files import new_run_folder  # noqa: E402


def run(script: str, *arguments: object) -> None:
    words = [script, *map(str, arguments)]
    print(f"\n$ python {shlex.join(words)}", flush=True)
    if status := subprocess.run([sys.executable, *words], cwd=ROOT).returncode:
        raise SystemExit(status)


def main() -> None:
    folder = new_run_folder(ROOT / "runs", "demo").relative_to(ROOT)
    data, predictions, weights = folder / "cartoons", folder / "predictions", folder / "train/weights/last.pt"
    print(f"Drawing cartoon faces in {data}")
    write_synthetic_wider(ROOT / data)

    size = ("--img-size", 256)
    run(
        "train.py", "--data", data, "--cfg", "faceyolo-n", "--steps", 400, *size, "--project", folder, "--name", "train"
    )
    run("test_widerface.py", "--weights", weights, "--dataset_folder", data, *size, "--save_folder", predictions)
    run("widerface_evaluate/evaluation.py", "-p", predictions, "-g", data / "ground_truth")
    pictures = data / "WIDER_val/images"
    run("detect_face.py", "--weights", weights, "--source", pictures, *size, "--project", folder, "--name", "found")

    print("\nAnd the shipped model, on a public-domain portrait:")
    portrait = get_sample_data("grace_hopper.jpg", asfileobj=False)
    run("detect_face.py", "--source", portrait, "--project", folder, "--name", "portrait")


if __name__ == "__main__":
    main()
