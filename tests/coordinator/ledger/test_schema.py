"""schema.sql is the whole truth about the ledger's tables, and only `ledger/` queries them."""

import re
from pathlib import Path

import pytest

import emuherd_coordinator
from emuherd_coordinator.ledger.database import Ledger
from tests.campaigns import query
from tests.stored import RELEASES, unpack


def schema(folder):
    """Each table's and index's statement, without its comments, quotes and spacing."""
    Ledger(folder / "ledger.sqlite").close()
    statements = query(folder, "SELECT name, sql FROM sqlite_master WHERE sql NOT NULL")
    words = {name: re.findall(r'\w+|[^\s"]', re.sub("--.*", "", sql)) for name, sql in statements}
    return words, query(folder, "PRAGMA user_version")


@pytest.mark.parametrize("release", RELEASES)
def test_a_migrated_ledger_has_the_schema_of_a_new_one(tmp_path, release):
    assert schema(unpack(release, "linear", tmp_path)) == schema(tmp_path)


def test_no_sql_lies_outside_the_ledger():
    package = Path(emuherd_coordinator.__file__).parent
    sql = re.compile(r"\.execute(many|script)?\([^)]|\b(SELECT|INSERT|UPDATE|PRAGMA) ")
    with_sql = [path for path in package.rglob("*.py") if sql.search(path.read_text())]
    assert {path.relative_to(package).parts[0] for path in with_sql} == {"ledger"}
