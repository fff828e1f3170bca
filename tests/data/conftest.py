import pytest

from simstat.data.settings import DataSettings
from simstat.data.table_source import load_source


@pytest.fixture(scope="session")
def table_loader(tmp_path_factory):
    """A function that loads a path, or text or bytes as a file, with keys of `data:`."""
    directory = tmp_path_factory.mktemp("tables")

    def load_table(content, classes=False, name="table.csv", response="y", **data_settings):
        path = content
        if isinstance(content, str | bytes):
            path = directory / name
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_source(
            DataSettings(file=str(path), response=response, **data_settings).get_source_spec(
                classes
            )
        )

    return load_table


@pytest.fixture(scope="session")
def load_error(table_loader):
    """A function that returns the error message for a table that must fail to load."""
    from simstat.core.errors import SettingsError

    def get_load_error(content, **data_settings):
        with pytest.raises(SettingsError) as error_info:
            table_loader(content, **data_settings)
        assert all(issue.key_path[0] == "data" for issue in error_info.value.issues)
        return str(error_info.value)

    return get_load_error
