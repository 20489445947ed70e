import base64
import hashlib
import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqnet import InputError
from sqnet.data.loading import load
from sqnet.data.splitting import IMAGE_SHARES, stratified

X, Y = np.random.default_rng(0).normal(size=(100, 3)), np.arange(100) % 4 // 3


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=1), st.integers(0, 9))
def test_splits_share_out_whole_groups(samples, seed):
    y, groups = np.array(samples).T
    splits = stratified(y, groups, IMAGE_SHARES, seed)
    assert sorted(np.concatenate(list(splits.values()))) == list(range(len(y)))
    assert sum(len(set(groups[rows])) for rows in splits.values()) == len(set(groups))
    assert set(y[stratified(y, None, IMAGE_SHARES, seed)["train"]]) == set(y)


def test_splits_are_stratified_and_seeded():
    tests = [load((X, Y), seed=seed).rows("test").tolist() for seed in (0, 0, 1)]
    assert tests[0] == tests[1] != tests[2]
    assert np.bincount(Y[tests[0]]).tolist() == [15, 5]


@pytest.fixture
def data():
    return load((X, Y), seed=5)


def test_the_same_data_gets_the_stored_split_whatever_the_seed(data, trained):
    again = load((X.astype(np.float32), Y), model=trained(data), seed=0)
    np.testing.assert_array_equal(again.rows("test"), data.rows("test"))


def test_other_data_of_the_same_size_gets_no_split(data, trained):
    other = load((X + 1, Y), model=trained(data))
    assert (other.first_split("test"), len(other.rows("train"))) == ("all", 100)
    with pytest.raises(InputError, match="no split called 'test'"):
        other.rows("test")


def test_the_data_is_known_sorted_extended_or_as_one_split(data, trained):
    model, train, test = trained(data), data.rows("train"), data.rows("test")
    backwards = load((X[::-1], Y[::-1]), model=model)
    assert (sorted(99 - backwards.rows("test")), backwards.caveat) == (test.tolist(), None)
    added = np.vstack([X[:7] + 0.5, X[train[:1]]])
    longer = load((np.vstack([X, added]), np.r_[Y, Y[:8]]), model=model)
    assert longer.rows("test").tolist() == [*test, *range(100, 107)]
    assert list(load((X[train], Y[train]), model=model).splits) == ["train"]
    assert list(load((X[test], Y[test]), model=model).splits) == ["test"]


def test_a_cut_copy_is_never_called_a_test(data, trained):
    cut = load((X[10:], Y[10:]), model=trained(data))
    assert not cut.splits and "no test" in cut.caveat


def test_a_record_does_not_grow_with_the_content_of_rows():
    """A bit for each row's split is all that it has beside digests of whole sets."""
    x = np.random.default_rng(0).normal(size=(4000, 3))
    assert len(json.dumps(load((x, np.arange(4000) % 2)).split_record)) < 1600


def test_hashes_of_format_1_are_dropped_and_its_split_is_kept(data, trained):
    codes = np.where(np.isin(range(100), data.rows("test")), 2, 0).astype(np.uint8)
    old = {
        "version": 1,
        "digest": hashlib.sha256(data.source.keys.tobytes()).hexdigest(),
        "counts": {"train": 80, "test": 20},
        "rows": base64.b64encode(zlib.compress(codes.tobytes())).decode(),
        "seen": {"train": "hashes"},
    }
    model = replace(trained(data), info={"split": old})
    assert "seen" not in model.info.split
    np.testing.assert_array_equal(load((X, Y), model=model).rows("test"), data.rows("test"))


def test_patients_in_train_are_left_out_of_the_datas_own_test(tmp_path):
    arrays = {"x_train": X[:60], "y_train": Y[:60], "x_test": X[60:], "y_test": Y[60:]}
    groups = np.arange(100) // 8
    np.savez(
        path := tmp_path / "a.npz", **arrays, groups_train=groups[:60], groups_test=groups[60:]
    )
    assert load(path).rows("test").tolist() == list(range(64, 100))
    np.savez(path, **arrays, groups_train=groups[:60], groups_test=groups[:40])
    with pytest.raises(InputError, match="every patient in test is in train too"):
        load(path)


def test_records_from_other_versions_are_refused(data, trained):
    with pytest.raises(InputError, match="another version"):
        load((X, Y), model=replace(trained(data), info={"split": {"version": 9}}))
