"""Showing results in a window."""

import subprocess
import sys

import cv2
import numpy as np

from faceyolo.errors import InputError

_TITLE = "faceyolo"
_QUIT_KEYS = (ord("q"), 27)
_LONGEST_SIDE = 1280


def require_display() -> None:
    """Qt aborts the whole process when it cannot open a window, so another process tries first."""
    trial = f"import cv2; cv2.namedWindow({_TITLE!r})"
    if subprocess.run([sys.executable, "-P", "-c", trial], capture_output=True).returncode:
        raise InputError(
            "--view-img cannot open a window: there is no display, or OpenCV is a headless build. "
            "Leave the flag out and open the saved pictures"
        )


def show(image: np.ndarray, wait: bool) -> bool:
    """Show a picture until a key is pressed, or a frame for a moment. False if the user pressed q or Esc."""
    scale = min(1, _LONGEST_SIDE / max(image.shape[:2]))
    size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    cv2.imshow(_TITLE, cv2.resize(image, size, interpolation=cv2.INTER_AREA))
    # Waiting in short turns lets Python see Ctrl-C.
    while (key := cv2.waitKey(50 if wait else 1)) < 0 and wait:
        if _was_closed():
            return False
    return key not in _QUIT_KEYS


def _was_closed() -> bool:
    try:
        return cv2.getWindowProperty(_TITLE, cv2.WND_PROP_VISIBLE) == 0
    except cv2.error:  # Qt's answer once its last window has gone
        return True
