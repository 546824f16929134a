import pytest

from emuherd_coordinator.ledger.views.leaderboards import leaders
from tests.campaigns import Crowd

ALI_REZA = "\u0639\u0644\u06cc\u200c\u0631\u0636\u0627"


@pytest.mark.parametrize("typed", [ALI_REZA, ALI_REZA.replace("\u200c", ""), "\u0639\u0644\u064a"])
def test_a_persian_name_is_found_without_its_joiner_or_with_an_arabic_keyboard(tmp_path, typed):
    crowd = Crowd(tmp_path)
    crowd.join()
    with crowd.folder.ledger.writing() as db:
        db.execute("UPDATE volunteers SET name = ? WHERE id = 2", [ALI_REZA])
        assert [line.name for line in leaders(db, "volunteers", 0, 5, find=typed)] == [ALI_REZA]
