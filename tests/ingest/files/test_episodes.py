import pytest

from otel_attribution._internal.errors import AttributionError
from otel_attribution.ingest.files.episodes import read_episodes
from tests.support.trace_files import write


def test_a_files_name_does_not_decide_whether_it_counts_as_cut_off(tmp_path):
    path = write(tmp_path / "cut off.txt", "None yet.")
    with pytest.raises(AttributionError, match="line 1: not JSON; if it holds traces"):
        list(read_episodes(path, pytest.fail))
