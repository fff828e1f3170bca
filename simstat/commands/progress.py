"""Progress display: a bar in a terminal or notebook, and otherwise periodic log lines."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 10


def format_duration(seconds: float) -> str:
    for limit, unit, unit_seconds in ((100, "s", 1), (6000, "min", 60), (200_000, "h", 3600)):
        if seconds < limit:
            return f"{max(seconds / unit_seconds, 1):.{int(unit == 'h')}f} {unit}"
    return f"{seconds / 86400:,.1f} days"


def format_bytes(byte_count: float) -> str:
    return (
        f"{byte_count / 1e9:,.1f} GB"
        if byte_count >= 1e9
        else f"{byte_count / 1e6:.{int(byte_count < 1e7)}f} MB"
    )


@contextmanager
def show_progress() -> Iterator[Callable[[float], None]]:
    """Display progress, and yield a callback that takes the completed fraction."""
    start_time = last_print_time = time.monotonic()

    def format_remaining(fraction: float) -> str:
        elapsed = time.monotonic() - start_time
        if fraction < 0.03 and not (fraction and elapsed > 60):  # start-up time would dominate
            return "starting"
        return f"about {format_duration(elapsed * (1 - fraction) / fraction)} left"

    def print_line(fraction: float) -> None:
        nonlocal last_print_time
        elapsed = time.monotonic() - start_time
        if time.monotonic() - last_print_time > max(_SECONDS_BETWEEN_LINES, elapsed / 10):
            last_print_time = time.monotonic()
            status = f"{fraction:.0%} done after {format_duration(elapsed)}"
            print(f"{status}, {format_remaining(fraction)}", file=sys.stderr)

    if _is_in_notebook():
        with _show_notebook_progress(format_remaining) as on_progress:
            yield on_progress
        return
    if not sys.stderr.isatty():
        yield print_line
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("planning", total=None)
        yield lambda fraction: bar.update(
            task, total=1, completed=fraction, description=format_remaining(fraction)
        )


def _is_in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def _show_notebook_progress(
    format_remaining: Callable[[float], str],
) -> Iterator[Callable[[float], None]]:
    """Display a progress bar as plain HTML, which needs no widgets."""
    from IPython.display import display

    def render_bar(fraction: float) -> dict[str, str]:
        text = f"{fraction:.0%} done, {format_remaining(fraction)}"
        html = f'<progress value="{fraction:.3f}"></progress> {text}'
        return {"text/html": html, "text/plain": text}

    handle = display(render_bar(0), raw=True, display_id=True)
    try:
        yield lambda fraction: handle.update(render_bar(fraction), raw=True)
    finally:
        handle.update({"text/html": "", "text/plain": ""}, raw=True)
