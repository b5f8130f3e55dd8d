"""Write Efron, Hastie, Johnstone and Tibshirani's diabetes data as two tables for the command."""

import sys
from pathlib import Path

from sklearn.datasets import load_diabetes

NAMES = {
    "bmi": "body mass index",
    "bp": "blood pressure",
    "s1": "cholesterol",
    "s2": "LDL",
    "s3": "HDL",
    "s4": "cholesterol / HDL",
    "s5": "log triglycerides",
    "s6": "glucose",
    "target": "progression",
}


def write(folder):
    """Write most patients to patients.csv, and the rest to new.csv."""
    table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns=NAMES)
    table.insert(0, "patient", [f"P{number:03}" for number in table.index + 1])
    folder.mkdir(exist_ok=True)
    table[:350].to_csv(folder / "patients.csv", index=False)
    table[350:].to_csv(folder / "new.csv", index=False)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
