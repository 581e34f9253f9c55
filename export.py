"""`faceyolo export` under the name that yolov5-face gives it. Run with --help for the flags."""

from faceyolo.cli import run_command

if __name__ == "__main__":
    raise SystemExit(run_command("export"))
