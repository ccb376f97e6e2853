"""What the Python tests share. scripts/test-clients.sh runs them and provides the server."""

import os
import time

URL = f"redis://127.0.0.1:{os.environ['SERVER_PORT']}"
WAIT_LIMIT_SECONDS = 30
POLL_INTERVAL_SECONDS = 0.01


def wait_until(what, condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + WAIT_LIMIT_SECONDS
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(POLL_INTERVAL_SECONDS)
    return outcome
