import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from sqnet import InputError
from sqnet.data.classes import infer_positive
from sqnet.data.loading import load
from sqnet.graph.provenance import Provenance

X = np.random.default_rng(0).random((6, 4, 5, 3), np.float32)


def everything(data):
    return data.samples(slice(None))


@pytest.mark.parametrize("seed", [0, 29])
def test_wbc_is_scikit_learns(seed):
    x, y = load_breast_cancer(return_X_y=True)
    _, x_test, _, y_test = train_test_split(x, y, test_size=113, stratify=y, random_state=seed)
    data = load("wbc", seed=seed)
    np.testing.assert_array_equal(data.samples(data.rows("test"))[:, 0, 0], x_test)
    np.testing.assert_array_equal(data.y[data.rows("test")], y_test)
    assert (data.labels, data.positive) == (("malignant", "benign"), 0)


def test_phantoms_differ_in_texture_and_not_in_brightness():
    data = load("phantom", size=64)
    x, y = data.samples(range(600))[..., 0], data.y[:600]
    assert abs(roc_auc_score(y, x.mean(axis=(1, 2))) - 0.5) < 0.06
    dark = (x[:, 1:] < 0.5) & (x[:, :-1] < 0.5)
    assert roc_auc_score(y, (np.abs(np.diff(x, axis=1)) * dark).mean(axis=(1, 2))) > 0.75


def test_phantoms_are_seeded_one_by_one():
    data = load("phantom", size=(9, 14))
    assert data.synthetic and data.samples([5]).shape == (1, 9, 14, 1)
    np.testing.assert_array_equal(data.samples([7, 5])[1], data.samples([5])[0])
    assert (load("phantom", size=(9, 14), seed=1).samples([5]) != data.samples([5])).any()
    assert load("phantom").shape == (128, 128, 1)


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("x", [X, X[:, :3, :3]], ids=["oblong", "cube"])
def test_arrays_are_read_in_the_models_layout(x, layout, imported, tmp_path):
    own = x.transpose(0, 3, 1, 2) if layout == "channels_first" else x
    model = imported(x.shape[1:], info=Provenance(layout=layout))
    for saved in (own, own.reshape(6, -1)):
        np.savez(path := tmp_path / "x.npz", x=saved, y=np.arange(6) % 2)
        np.testing.assert_array_equal(everything(load(path, model=model)), x)


def test_bytes_are_pixels_only_for_sqnets_own_models(imported, trained):
    x, y = (X * 255).astype(np.uint8), np.arange(6) % 2
    data = load((x.transpose(0, 3, 1, 2), y))
    np.testing.assert_allclose(everything(data), x / 255, atol=1e-7)
    np.testing.assert_array_equal(everything(load((x, y), model=trained(data))), everything(data))
    np.testing.assert_array_equal(everything(load((x, y), model=imported((4, 5, 3)))), x)
    with pytest.raises(InputError, match="pixels from 0 to 1"):
        load((x * 1.0, y), model=trained(data))


def test_an_npz_may_bring_splits_and_one_hot_classes(tmp_path):
    y = np.eye(2)[[0, 1, 0, 1, 1, 0]]
    np.savez(path := tmp_path / "a.npz", x_train=X[:4], y_train=y[:4], X_test=X[4:], y_test=y[4:])
    data = load(path)
    assert (data.rows("test").tolist(), data.y.tolist()) == ([4, 5], [0, 1, 0, 1, 1, 0])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": [[1, 2], [3, np.nan]]}, r"x\[1, 1\] is NaN"),
        ({"x": [[1, -np.inf]]}, r"x\[0, 1\] is -inf"),
        ({"x": [[1, 2, 3]]}, "takes 2 features, but x has 3"),
        ({"x": [[1, 2]], "y": [0, 1]}, "1 samples, but y has"),
        ({"x": [[1, 2]], "y": [0.5]}, "not a class"),
        ({"x": np.empty((0, 2))}, "no samples"),
        ({"x": [["a", "b"]]}, "real numbers"),
        ({"x": np.array([[{}, 1]])}, "Python objects"),
        ({"pics": [[1, 2]]}, "no array called x; it has 'pics'"),
    ],
)
def test_bad_arrays_are_refused_by_name(arrays, message, tmp_path, imported):
    np.savez(path := tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load(path, model=imported(2)).truth()


@pytest.mark.parametrize(
    ("names", "positive"),
    [
        *((pair, 0) for pair in [("covid", "non_covid"), ("COVID", "No-Covid"), ("1", "-1")]),
        *((pair, 1) for pair in [("normal", "tumour"), ("B", "M"), ("0", "1"), ("False", "True")]),
        *((pair, None) for pair in [("a", "b"), ("1", "2"), ("benign", "normal"), ("nodule", "x")]),
    ],
)
def test_the_positive_class_is_inferred_only_from_clear_names(names, positive):
    assert infer_positive(names) == positive


def test_classes_meet_a_models_labels(imported):
    def matched(y, labels, positive=None, **fields):
        model = imported(1, labels, **fields)
        return load((np.zeros((2, 1)), y), model=model, positive=positive).truth().tolist()

    assert matched(["Benign", "malignant"], ("malignant", "benign")) == [1, 0]
    assert matched(["B", "M"], ("malignant", "benign")) == [1, 0]
    assert matched([0, 1], ("malignant", "benign")) == [0, 1]
    assert matched([2.0, 4.0], ("4", "2")) == [1, 0]
    assert matched(["covid", "other"], ("0", "1"), positive="covid") == [1, 0]
    with pytest.raises(InputError, match=r"'covid', 'other'.*--labels.*--positive"):
        matched(["covid", "other"], ("0", "1"))
    with pytest.raises(InputError, match="'benign', 'borderline', but"):
        matched(["benign", "borderline"], ("B", "M"))
    with pytest.raises(InputError, match="classes '2'"):
        matched([1, 2], ("0", "1"))
    # As text, like a table's, 1 may mean the disease or the second output.
    with pytest.raises(InputError, match="either could mean 'malignant'"):
        matched(["0", "1"], ("malignant", "benign"))
    assert matched(["0", "1"], ("malignant", "benign"), positive="1") == [1, 0]


def test_wbc_meets_a_model_with_unnamed_classes(imported):
    data = load("wbc", model=imported(30))
    assert (data.y.tolist(), data.positive) == (load("wbc").y.tolist(), 0)


def test_a_data_set_can_be_handed_to_a_model(imported):
    data = load((X, ["sick", "healthy", "healthy", "sick", "sick", "sick"]))
    assert (data.labels, data.positive) == (("healthy", "sick"), 1)
    again = load(data, model=imported((4, 5, 3), ("sick", "healthy")))
    assert (again.y.tolist(), again.positive) == ([0, 1, 1, 0, 0, 0], 0)
