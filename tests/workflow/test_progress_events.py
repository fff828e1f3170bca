import pytest

from simstat.workflow import progress_events


@pytest.fixture
def event_listener(tmp_path, monkeypatch):
    with progress_events.open_listener(tmp_path) as listener:
        monkeypatch.setenv(progress_events.EVENTS_VARIABLE, listener.stream.name)
        yield listener


def test_progress_is_rescaled_by_elapsed_time(event_listener):
    """100 replications were estimated at 0.1 s, and 39 took 78 s. The report takes 3 s."""
    progress_events.emit_event(total=3, rough_total=0.1)
    progress_events.emit_event(rough_done=0.039, elapsed=78)
    event_listener.read_events()
    assert event_listener.fraction_done == pytest.approx(78 / 203)


def test_unfinished_job_is_reported_as_killed(event_listener):
    for name in "ab":
        progress_events.emit_event(started=[name, f"Simulating {name}"])
    progress_events.emit_event(ended="a", error="a: its cause")
    event_listener.read_events()
    first, second = event_listener.format_errors().splitlines()
    assert first == "a: its cause" and second.startswith("Simulating b ended without")
