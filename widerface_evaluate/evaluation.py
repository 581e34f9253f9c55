"""`faceyolo evaluate` under the name that yolov5-face gives it. Run with --help for the flags."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from faceyolo.cli import run_command

if __name__ == "__main__":
    raise SystemExit(run_command("evaluate"))
