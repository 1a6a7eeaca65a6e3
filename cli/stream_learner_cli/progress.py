"""Reports a command's progress on stderr."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress

LOG_INTERVAL_SECONDS = 5


@contextlib.contextmanager
def show_progress(activity: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a callback that updates a progress bar or, if stderr is not a terminal, prints periodic lines."""
    console, last_log_time = Console(stderr=True), time.monotonic()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("stream_learner").setLevel(logging.INFO)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as progress_bar:
        task_id = progress_bar.add_task("Reading", total=None)

        def update_progress(row_count: int, total: int | None) -> None:  # `total` is None while reading
            nonlocal last_log_time
            text = f"{activity}: {row_count:,} of {total:,} rows" if total else f"Reading: {row_count:,} rows"
            progress_bar.update(task_id, description=text, completed=row_count, total=total)
            if not console.is_terminal and time.monotonic() > last_log_time + LOG_INTERVAL_SECONDS:
                console.print(text)
                last_log_time = time.monotonic()

        yield update_progress
