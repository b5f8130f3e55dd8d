"""Three public files, as their authors saved them."""

from pathlib import Path

import pytest

AIR = "CO(GT)"


@pytest.mark.parametrize(
    ("name", "target", "options", "rows", "predicted", "task", "clue"),
    [
        (
            "AirQualityUCI",
            AIR,
            ["--missing=-200"],
            7_674,
            9_357,
            "regression",
            "later rows, by 'Date'",
        ),
        ("AirQualityUCI", AIR, [], 9_357, 9_357, "regression", "--missing=-200"),
        ("penguins_raw", "Body Mass (g)", [], 342, 344, "regression", "each row in turn"),
        ("penguins_raw", "Species", [], 344, 344, "classification", "shuffled folds"),
        ("winequality-white", "quality", [], 4_898, 4_898, "regression", "their copies"),
    ],
)
def test_they_fit_and_predict(
    command, data_folder, name, target, options, rows, predicted, task, clue
):
    path = data_folder / "raw" / f"{name}.csv"
    record = command.fit(path, *options, target=target)
    assert (record["rows"], record["task"]) == (rows, task)
    assert (record["score"] < record["baseline"]) == (task == "regression")
    assert clue in " ".join([record["held_out"], *record["warnings"]])
    assert command.predict(path).prediction.count() == predicted


def test_forward_validation_foresees_the_last_quarter_s_error(command, data_folder):
    header, *lines = (data_folder / "raw" / "AirQualityUCI.csv").read_text().splitlines(True)
    Path("early.csv").write_text("".join([header, *lines[:7_018]]))
    Path("late.csv").write_text("".join([header, *lines[7_018:]]))
    options = "--missing=-200", "--kernel", "rbf", "--time", "Date"
    reported = command.fit("early.csv", *options, target=AIR)["score"]
    assert 1 / 1.5 < command.json("evaluate", "model", "late.csv")["score"] / reported < 1.5
