"""Write a data set's labels in another format. The new folder links to the pictures, which are not touched."""

import argparse

from faceyolo.cli.flags import add_data_argument
from faceyolo.cli.parser import Parser
from faceyolo.files import user_path

FORMATS = {
    "yolo": "yolov5-face's text files",
    "pose": "Ultralytics pose",
    "retinaface": "label.txt",
    "scrfd": "labelv2.txt",
    "wider": "the official box list",
    "coco": "COCO JSON",
}


def add_arguments(parser: Parser) -> None:
    add_data_argument(parser)
    parser.add_argument("out", type=user_path, help="a new or empty folder")
    described = "; ".join(f"{name}: {meaning}" for name, meaning in FORMATS.items())
    parser.add_argument("--to", required=True, choices=FORMATS, help=described)
    parser.add_argument("--single-cls", action="store_true", help="write every class as one")


def run(args: argparse.Namespace) -> int:
    from faceyolo.data.converting import convert_dataset
    from faceyolo.data.dataset import read_dataset
    from faceyolo.data.report import pictures_were_left_out, summarise

    dataset, findings = read_dataset(args.data, args.single_cls)
    losses = convert_dataset(dataset, args.out, args.to)
    for line in summarise(findings) + losses:
        print(line)
    print(
        f"Wrote labels for {len(dataset.train):,} train and {len(dataset.val):,} val pictures: {args.out / 'data.yaml'}"
    )
    return int(pictures_were_left_out(findings))
