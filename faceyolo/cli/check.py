"""Report on a data set before training: counts, face sizes, landmarks, repairs, train and val overlap, samples."""

import argparse

from faceyolo.cli.flags import add_data_argument, add_folder_flags
from faceyolo.cli.parser import Parser

EXAMPLES_SHOWN = 10


def add_arguments(parser: Parser) -> None:
    add_data_argument(parser)
    parser.add_argument("--decode", action="store_true", help="decode every picture, to find those that are cut short")
    add_folder_flags(parser, "runs/check")


def run(args: argparse.Namespace) -> int:
    from faceyolo.data.checking import describe, find_damaged, find_overlap, sample_sheet
    from faceyolo.data.dataset import read_dataset
    from faceyolo.data.report import itemise, pictures_were_left_out
    from faceyolo.files import new_run_folder
    from faceyolo.images import write_image

    dataset, findings = read_dataset(args.data)
    findings += find_overlap(dataset)
    if args.decode:
        findings += find_damaged(dataset.train + dataset.val)
    sheet = sample_sheet(dataset, findings)
    counts = describe(dataset)

    folder = new_run_folder(args.project, args.name)
    (folder / "report.txt").write_text("\n".join([*counts, *itemise(findings), ""]), encoding="utf-8")
    print("\n".join([*counts, *itemise(findings, EXAMPLES_SHOWN)]))
    print(f"\nFull report: {folder / 'report.txt'}")
    if sheet is not None:
        write_image(folder / "samples.jpg", sheet)
        print(f"Labelled samples: {folder / 'samples.jpg'}")
    return int(pictures_were_left_out(findings))
