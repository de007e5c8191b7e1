import pytest

from memrig.storage.cache import Cache

CACHE = Cache("things")


def test_an_entry_is_made_once_for_its_key_and_again_if_it_is_damaged():
    made = []

    def get(key):
        return CACHE.get(key, lambda: made.append(key) or b"a\nb")

    assert [get("é"), get("é"), get(["é"])] == [b"a\nb"] * 3
    CACHE.path("é").write_bytes(CACHE.path("é").read_bytes()[:-1])
    assert (get("é"), made) == (b"a\nb", ["é", ["é"], "é"])


def test_a_cache_that_cannot_be_written_only_costs_time(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MEMRIG_CACHE", str(tmp_path / "file"))
    assert CACHE.get(1, lambda: b"made") == b"made"


def test_a_folder_that_fails_halfway_is_not_an_entry():
    def fill(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        CACHE.get_folder(1, fill)
    whole = CACHE.get_folder(1, lambda folder: (folder / "whole").touch())
    assert CACHE.get_folder(1, fill) == whole
    assert [path.name for path in whole.iterdir()] == ["whole"]
