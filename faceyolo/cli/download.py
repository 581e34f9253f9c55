"""Get WIDER FACE: pictures, box lists and ground truth (under 2 GB). Run it again to go on after an interruption."""

import argparse

from faceyolo.cli.parser import Parser
from faceyolo.files import user_path


def add_arguments(parser: Parser) -> None:
    parser.add_argument("name", choices=["widerface"], help="the data set")
    parser.add_argument("--out", type=user_path, default="data/widerface", help="its folder (default: %(default)s)")


def run(args: argparse.Namespace) -> None:
    from faceyolo.data.downloading import LANDMARKS_PAGE, WIDER_FILES, download_wider

    print("WIDER FACE is by Yang, Luo, Loy and Tang. Its licence, CC BY-NC-ND 4.0, rules out commercial use.")
    download_wider(args.out, WIDER_FILES)
    print(f"WIDER FACE is in {args.out}. The archives in {args.out / 'downloads'} can be deleted.")
    landmarks = args.out / "WIDER_train" / "label.txt"
    if not landmarks.exists():
        print(
            f"It has boxes only. For landmarks, get RetinaFace's labels with a browser from\n  {LANDMARKS_PAGE}\n"
            f"and save the archive's train/label.txt as {landmarks}"
        )
