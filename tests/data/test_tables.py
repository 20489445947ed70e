import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqnet import InputError
from sqnet.data import sheets
from sqnet.data.loading import load, read_inputs
from sqnet.data.preparing import prepare
from sqnet.graph.provenance import Provenance

ROWS = 40


def clinic():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "patient_id": [f"P{i:03}" for i in range(ROWS)],
            "seen": pd.date_range("2024-01-05", periods=ROWS).strftime("%Y-%m-%d"),
            "age": rng.integers(30, 50, ROWS),
            "sex": rng.choice(["female", "male"], ROWS),
            "site": rng.choice(["hilum", "lower lobe", "upper lobe"], ROWS),
            "volume": rng.uniform(900, 5000, ROWS).round(1),
            "z_score": rng.normal(size=ROWS).round(2),
            "diagnosis": ["benign", "malignant"] * (ROWS // 2),
        }
    )


def features_of(frame):
    sites = pd.get_dummies(frame.site)
    return np.column_stack([frame.age, frame.sex == "male", sites, frame.volume, frame.z_score])


def values(data):
    return data.samples(slice(None))[:, 0, 0]


def csv(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.csv"):
        content = content if isinstance(content, str | bytes) else csv(content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture(scope="module")
def model(trained):
    return trained(load(clinic()))


SAVED = {
    "plain": csv,
    "byte order mark and CRLF": lambda f: "\ufeff" + csv(f, lineterminator="\r\n"),
    "CR": lambda f: csv(f, lineterminator="\r"),
    "tabs": lambda f: csv(f, sep="\t"),
    "semicolons and decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "one column with the other mark": lambda f: csv(
        f.assign(age=[f"{age}.0" for age in f.age]), sep=";", decimal=","
    ),
    "thousands": lambda f: csv(f.assign(volume=[f"{v:,}" for v in f.volume])),
    "all quoted": lambda f: csv(f, quoting=1),
    "spaces after commas": lambda f: csv(f).replace(",", ", "),
    "trailing commas": lambda f: csv(f, lineterminator=",\n"),
    "trailing comma in the header": lambda f: csv(f).replace("\n", ",\n", 1),
    "titles": lambda f: "sep=,\nClinic export, 2024\nRows,40,,,,,,\n\n" + csv(f),
    "units row": lambda f: csv(f).replace("\n", "\n,,years,,,ml,SD,\n", 1),
    "empty rows and a total": lambda f: csv(f).replace("P007", "\n,,\nP007") + "Total,,1,,,2\n\n",
    "R's row names": lambda f: csv(f, index=True, index_label=False, sep="\t"),
    "pandas index": lambda f: csv(f, index=True),
    "case and a full stop": lambda f: (
        csv(f).replace("benign", "Benign.", 1).replace("hilum", "HILUM", 1)
    ),
    "minus signs": lambda f: csv(f).replace(",-", ",−"),
}


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same_data(form, save, model):
    path = save(SAVED[form](clinic()))
    for data in (load(path), load(path, model=model)):
        np.testing.assert_allclose(values(data), features_of(clinic()))
        assert [data.labels[i] for i in data.y] == clinic().diagnosis.tolist()
        assert data.positive == 1
    if form != "empty rows and a total":
        np.testing.assert_allclose(values(read_inputs([path], model)), features_of(clinic()))


def test_a_workbook_with_notes_and_an_offset_table(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["exported today"]}).to_excel(book, sheet_name="Notes")
        frame = clinic().assign(seen=lambda f: pd.to_datetime(f.seen))
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Clinic"
    np.testing.assert_allclose(values(load(path)), features_of(clinic()))


def test_it_says_what_it_took_dropped_and_filled(save, notes):
    frame = clinic().astype({"age": object})
    frame.loc[[3, 4], "age"] = ["?", ""]
    load(save(frame))
    for told in ("label: 'diagnosis'", "'patient_id' (an id)", "'seen' (dates)", "2 in 'age'"):
        assert told in notes.text
    assert "positive: malignant" in notes.text


def test_fills_and_categories_come_from_training_rows_only(save, trained):
    frame = clinic()
    splits = load(frame).splits
    frame.loc[splits["test"], ["volume", "site"]] = (1e6, "pleura")
    frame.loc[gap := splits["train"][0], "volume"] = np.nan
    data = load(path := save(frame))
    assert values(data)[gap, 5] == frame.volume[splits["train"]].median()
    assert data.shape.channels == 7
    np.testing.assert_array_equal(values(read_inputs([path], trained(data))), values(data))
    assert "P0" not in json.dumps(dict(data.reader), allow_nan=False)


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("ID", range(ROWS)),
        ("PatientID", np.arange(ROWS) // 2),
        ("Sample code number", np.arange(ROWS) * 7),
        ("subject", np.arange(ROWS) // 4),
        ("MRN", np.arange(ROWS) * 1.0),
        ("Name", ["Ann", "Bo"] * (ROWS // 2)),
        ("ref", np.arange(ROWS) + 100),
        ("ref", [f"x{i}y{i}" for i in range(ROWS)]),
    ],
)
def test_an_id_never_becomes_a_feature(name, ids):
    frame = clinic().drop(columns="patient_id")
    frame.insert(3, name, list(ids))
    np.testing.assert_allclose(values(load(frame)), features_of(frame))


@pytest.mark.parametrize("name", ["lipid", "uric acid", "body mass index", "number of births"])
def test_measurements_are_not_taken_for_ids(name):
    assert load(clinic().rename(columns={"age": name})).shape.channels == 7


def test_a_table_with_no_header(save, trained):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(ROWS, 3)).round(3)
    frame = pd.DataFrame(x).assign(y=["B", "M"] * 20, id=rng.permutation(10**6)[:ROWS])
    data = load(save(csv(frame[["id", "y", 0, 1, 2]], header=False)))
    assert (data.labels, data.positive) == (("B", "M"), 1)
    for columns in (["id", "y", 0, 1, 2], ["id", 0, 1, 2], ["y", 0, 1, 2], [0, 1, 2]):
        for rows in (1, ROWS):
            path = save(csv(frame[columns][:rows], header=False, sep=" "))
            np.testing.assert_array_equal(values(read_inputs([path], trained(data))), x[:rows])


def test_a_first_row_of_gaps_is_not_a_header(save):
    assert len(load(save("?,B\n" + "1.5,B\n2.5,M\n" * 5))) == 11


def test_an_unclear_label_is_asked_for(save):
    path = save(csv(clinic().drop(columns=["patient_id", "seen"]), header=False))
    with pytest.raises(InputError, match=r"--label.*column 6 \(2 values\)"):
        load(path)
    assert load(path, label=6).labels == load(path, label="6").labels == ("benign", "malignant")
    with pytest.raises(InputError, match="from 1 to 6"):
        load(path, label=7)
    with pytest.raises(InputError, match="does not hold classes"):
        load(path, label=4)


def test_a_coordinate_called_y_is_not_the_label():
    assert load(clinic().rename(columns={"z_score": "y"})).labels == ("benign", "malignant")


def test_a_second_copy_of_the_label_is_no_feature():
    frame = clinic().assign(target=lambda f: (f.diagnosis == "benign") * 1)
    with pytest.raises(InputError, match="--label"):
        load(frame)
    assert load(frame, label="Diagnosis").shape.channels == 7


def test_grades_merge_into_two_classes(trained):
    frame = clinic().assign(diagnosis=np.arange(ROWS) % 4)
    assert load(frame).labels == ("0", "1", "2", "3")
    data = load(frame, positive="1,2,3")
    assert (data.labels, data.positive) == (("0", "1+2+3"), 1)
    np.testing.assert_array_equal(data.y, frame.diagnosis > 0)
    np.testing.assert_array_equal(load(frame, model=trained(data)).y, data.y)


def test_patients_and_split_columns_are_obeyed():
    frame = clinic().assign(patient_id=np.arange(ROWS) // 4, ward=np.arange(ROWS) // 8)
    for option, column in ((None, "patient_id"), ("ward", "ward")):
        data = load(frame, groups=option)
        train, test = (set(frame[column][data.rows(split)]) for split in ("train", "test"))
        assert test and not train & test
    data = load(clinic().assign(set=["train"] * 30 + ["Test"] * 10))
    assert (data.rows("test").tolist(), data.shape.channels) == (list(range(30, 40)), 7)


def test_rows_with_no_class_are_predicted_but_not_scored(save, model):
    frame = clinic()
    frame.loc[5, "diagnosis"] = ""
    path = save(frame)
    assert len(load(path)) == len(load(path, model=model)) == ROWS - 1
    assert len(read_inputs([path], model)) == ROWS


def test_new_rows_are_matched_by_name(save, model):
    frame = clinic()[:1].drop(columns="diagnosis").assign(extra=7)
    path = save(frame[frame.columns[::-1]].rename(columns={"z_score": "Z Score"}))
    np.testing.assert_allclose(values(read_inputs([path], model)), features_of(clinic())[:1])
    with pytest.raises(InputError, match="--label"):
        load(path, model=model).truth()
    with pytest.raises(InputError, match=r"lacks.*'volume'"):
        read_inputs([save(frame.drop(columns="volume"))], model)
    with pytest.raises(InputError, match="'mail' is not one of 'female', 'male'"):
        read_inputs([save(frame.assign(sex="mail"))], model)


def test_an_imported_model_takes_columns_by_position_or_name(save, imported):
    frame = clinic()[["patient_id", "age", "volume", "z_score"]].assign(sick=[0, 1] * 20)
    data = load(path := save(frame), model=imported(3))
    np.testing.assert_array_equal(values(data), frame.iloc[:, 1:4])
    np.testing.assert_array_equal(data.y, frame.sick)
    blank_corner = frame.drop(columns="patient_id").assign(age=0)
    np.testing.assert_array_equal(load(blank_corner, model=imported(3)).y, frame.sick)
    named = imported(2, info=Provenance(features=["z_score", "age"]))
    np.testing.assert_array_equal(values(load(path, model=named)), frame[["z_score", "age"]])
    with pytest.raises(InputError, match=r"takes 6 features, but .* has 4 besides 'patient_id'"):
        load(path, model=imported(6))
    with pytest.raises(InputError, match="row 2, 'age': an empty cell is missing"):
        load(save(frame.assign(age=[None, *frame.age[1:]])), model=imported(3))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t: "", "is empty"),
        (lambda t: t.splitlines()[0], "no rows of data"),
        (lambda t: t.encode("utf-16"), "UTF-8"),
        (lambda t: t.replace("hilum", "hîlum").encode("cp1252"), "UTF-8"),
        (lambda t: re.sub(r"(P003,.*?),\d+", r"\1,about 40", t), "row 5, 'age': 'about 40' is not"),
        (lambda t: re.sub(r"(P003,.*?),\d+", r"\1,inf", t), "row 5, 'age': 'inf'"),
        (lambda t: re.sub(r"(P003,.*?),\d+", r"\1", t), "row 5 has 7 cells"),
        (lambda t: re.sub(r"(P003,.*?),\d+", r"\1,4,1", t), "row 5 has 9 cells"),
        (lambda t: t.replace("P003", '"P003'), "not a regular table"),
        (lambda t: t.replace("volume", "age"), "more than one column called 'age'"),
        (lambda t: t.replace("malignant", "benign"), "two classes"),
        (lambda t: re.sub(r"(\d{3}\.\d),", r"\1 ml,", t), "units"),
        (lambda t: "a;b;class\n1,234;5;x\n2,345;6;y\n", "decimal mark or a thousands"),
    ],
)
def test_faults_are_named(damage, message, save):
    with pytest.raises(InputError, match=message):
        load(save(damage(csv(clinic()))))


def test_limits_and_other_formats(save, monkeypatch):
    with pytest.raises(InputError, match=r"not \.xls"):
        load(save("x", "old.xls"))
    with pytest.raises(InputError, match="as a workbook"):
        load(save("x", "fake.xlsx"))
    with pytest.raises(InputError, match="20,000 columns"):
        load(save("1," * 30_000))
    monkeypatch.setattr(sheets, "MAX_TEXT_BYTES", 100)
    with pytest.raises(InputError, match="past the limit"):
        load(save(clinic()))


CELLS = st.sampled_from(
    [
        "",
        "?",
        "0",
        "1",
        "1.5",
        "2,5",
        "-",
        "a",
        "B",
        "id",
        "class",
        "age",
        '"',
        " ",
        "1e999",
        "total",
    ]
)


@settings(max_examples=150)
@given(rows=st.lists(st.lists(CELLS, max_size=5), max_size=8), separator=st.sampled_from(",;\t "))
def test_any_text_is_read_or_refused(rows, separator, tmp_path_factory, imported, model):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("\n".join(map(separator.join, rows)))
    for options in ({}, {"label": 1}, {"model": imported(2)}, {"model": model}):
        try:
            data = load(path, **options)
        except InputError as error:
            assert "any.csv" in str(error) or "class" in str(error)
        else:
            assert len(data) and np.isfinite(values(data)).all()


def long_table(**columns):
    frame = pd.concat([clinic().drop(columns=["patient_id", "seen"])] * 3, ignore_index=True)
    return frame.assign(**columns)


def test_distinct_long_numbers_are_asked_about_and_the_options_answer():
    loads = np.random.default_rng(0).choice(np.arange(20_000, 900_000), 3 * ROWS, replace=False)
    frame = long_table(viral_load=loads)
    with pytest.raises(InputError, match=r"'viral_load'.*--keep.*--drop"):
        load(frame)
    np.testing.assert_array_equal(values(load(frame, keep="viral_load"))[:, -1], loads)
    assert load(frame, drop="viral_load,z_score").shape.channels == 6


@pytest.mark.parametrize("form", ["({})", "<{}", "{}%", "{} mg/dL", "${}"])
def test_a_measurement_with_signs_is_never_dropped_as_text(form):
    with pytest.raises(InputError, match=r"row 1, 'ratio'.*not a plain number"):
        load(long_table(ratio=[form.format(i / 10) for i in range(3 * ROWS)]))


@pytest.mark.parametrize(
    "form", ["{} Mar 2024", "March {}, 2024", "0{}-SEP-24", "{}th February", "2024-0{}", "1{}:30"]
)
def test_dates_are_never_categories(form):
    frame = long_table(when=[form.format(1 + i % 9) for i in range(3 * ROWS)])
    assert load(frame).shape.channels == 7


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("Patient Surname", "Weber{}"),
        ("last_name", "Weber{}"),
        ("Consultant", "Weber{}"),
        ("home address", "{} Weber Road"),
        ("reply to", "weber{}@mail.example"),
        ("seen by", "Dr Weber{}"),
    ],
)
def test_people_are_never_categories(name, form):
    data = load(long_table(**{name: [form.format(i % 4) for i in range(3 * ROWS)]}))
    assert data.shape.channels == 7 and "weber" not in json.dumps(dict(data.reader)).lower()


def test_many_kinds_of_word_are_stored_only_if_asked_for():
    frame = long_table(who=[f"Weber{i % 20}" for i in range(3 * ROWS)])
    with pytest.raises(InputError, match=r"20 kinds of word.*--keep"):
        load(frame)
    assert load(frame, keep="who").shape.channels == 27


def test_a_single_patients_category_is_not_stored(save, trained):
    frame = clinic()
    frame.loc[load(frame).rows("train")[0], "site"] = "pleura"
    data = load(frame)
    assert "pleura" not in json.dumps(dict(data.reader))
    assert len(read_inputs([save(frame)], trained(data))) == ROWS
    with pytest.raises(InputError, match="'pleura' is not one of"):
        read_inputs([save(frame[frame.site == "pleura"])], trained(data))


def test_a_model_of_format_1_that_names_people_is_not_passed_on(imported):
    column = {"name": "surname", "categories": ["Meyer", "Weber"], "untrained": ["Roth"]}
    model = imported(1, reader={"kind": "table", "columns": [column]})
    frame = pd.DataFrame({"surname": ["Weber", "Meyer"]})
    assert values(read_inputs(frame, model)).tolist() == [[1], [0]]
    assert "Roth" not in json.dumps(dict(model.reader))
    with pytest.raises(InputError, match="'surname', which identify people"):
        prepare(model, frame)


@pytest.mark.parametrize("row", [0, 7])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_predicting_stops_at_an_empty_row(row, suffix, tmp_path, model):
    frame, path = clinic().astype(object), tmp_path / f"table{suffix}"
    frame.iloc[row] = None
    (frame.to_csv if suffix == ".csv" else frame.to_excel)(path, index=False)
    with pytest.raises(InputError, match=f"row {row + 2} is empty"):
        read_inputs([path], model)
    assert len(load(path, model=model)) == ROWS - 1


def test_blank_lines_and_empty_rows_at_the_end_shift_no_answer(save, model):
    text = csv(clinic()).replace("P007", "\nP007") + ",,,,,,,\n\n"
    assert len(read_inputs([save(text)], model)) == ROWS


def test_rows_with_no_header_go_by_the_models_order_not_its_calibration_tables(save, imported):
    frame = clinic()[["age", "volume"]]
    model, _ = prepare(imported(2, info={"features": ["age", "volume"]}), frame[["volume", "age"]])
    np.testing.assert_array_equal(
        values(read_inputs([save(csv(frame, header=False))], model)), frame
    )
