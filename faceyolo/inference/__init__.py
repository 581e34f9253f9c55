"""From pictures to faces, on any runtime."""

import os

# ONNX Runtime's builds send usage data to Microsoft unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
