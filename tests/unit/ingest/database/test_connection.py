import re
import sys
import tomllib

import pytest
import sqlalchemy as sa

from support.common import ROOT
from wardcast.core.errors import SourceError
from wardcast.ingest.database.connection import Deadline, open_connection, resolve_database_url
from wardcast.ingest.database.query_guard import check_query
from wardcast.settings.config import parse_settings


@pytest.mark.parametrize(
    ("scheme", "package"), [("mssql+pyodbc", "pyodbc"), ("oracle+oracledb", "oracledb")]
)
def test_open_connection_gives_the_install_command_of_a_missing_driver(
    scheme, package, monkeypatch
):
    monkeypatch.setitem(sys.modules, package, None)
    url = sa.make_url(f"{scheme}://analyst@127.0.0.1/beds")
    with (
        pytest.raises(SourceError, match=f"uv pip install .* {package}"),
        open_connection(url, Deadline(1)),
    ):
        pass


def test_manual_sql_server_source_uses_integrated_sign_in(tmp_path):
    page = (ROOT / "docs/guides/windows.md").read_text("utf-8")
    [block] = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    source = parse_settings(tomllib.loads(block), tmp_path, "").sources["spells"]
    url = resolve_database_url(source.database, tmp_path)
    [connection_string], _ = url.get_dialect()().create_connect_args(url)
    assert "DRIVER={ODBC Driver 18 for SQL Server};Server=SQL01" in connection_string
    assert "Trusted_Connection=Yes" in connection_string and "PWD" not in connection_string
    check_query(source.query, url.get_backend_name(), is_enforced=False)
