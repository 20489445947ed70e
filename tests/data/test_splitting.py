from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqnet import InputError
from sqnet.data.loading import load
from sqnet.data.splitting import IMAGE_SHARES, record, stratified
from sqnet.graph.provenance import Provenance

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


def test_training_rows_are_known_in_a_sorted_and_extended_copy(data, trained):
    x = np.vstack([X, X[:7] + 9])[::-1]
    copy = load((x, np.r_[Y, Y[:7]][::-1]), model=trained(data))
    assert sorted(106 - copy.rows("train")) == data.rows("train").tolist()
    assert len(copy.rows("test")) == 20 + 7


def test_further_training_forgets_no_sample(data, trained):
    more = load((X + 1, Y))
    stored = record(more.source.keys, more.splits, earlier=data.split_record)
    both = load(
        (np.vstack([X, X + 1]), np.r_[Y, Y]),
        model=replace(trained(data), info=Provenance(split=stored)),
    )
    assert both.rows("test").tolist() == [*data.rows("test"), *more.rows("test") + 100]


def test_rows_that_many_patients_share_identify_nobody(trained):
    data = load((X > 0, Y))
    assert not load(((X > 0)[::-1], Y), model=trained(data)).splits


def test_records_from_other_versions_are_refused(data, trained):
    model = trained(data)
    for changes in ({"reader": {"version": 9}}, {"info": {"split": {"version": 9}}}):
        with pytest.raises(InputError, match="another version"):
            load((X, Y), model=replace(model, **changes))
