"""Monotone table estimators, against CatBoost and LightGBM under the same constraints."""

from benchmarks import boosting
from benchmarks.summaries import Figure, Group
from benchmarks.tables import ours, read, run, split

ROWS = 10_000
#: For each table: the columns that the target rises with, and those that it falls with, by what
#: is known of its subject. Of two classes, the target is the second in sorted order.
NUMBERS = {
    "california": (["median_income"], []),
    "car_prices": (["Cylinder"], ["Mileage"]),
    "concrete": (["cement", "slag", "age"], ["water"]),
    "diamonds": (["carat", "x", "y", "z"], []),
    "fiat500": (["engine_power"], ["age_in_days", "km"]),
    "insurance": (["age", "bmi", "children"], []),
    "king_county": (["sqft_living", "grade", "view", "condition", "waterfront"], []),
    "power_plant": ([], ["temperature", "humidity"]),
    "sacramento": (["sqft"], []),
    "saratoga": (["livingArea", "landValue", "lotSize", "bathrooms"], []),
}
CLASSES = {
    "adult": (["education_num", "hours_per_week"], []),
    "blood_transfusion": (["Frequency", "Monetary"], ["Recency"]),
    "credit": (["Seniority", "Income", "Assets"], ["Amount", "Expenses", "Debt"]),
    "credit_g": (["age"], ["duration", "installment_commitment"]),
    "heloc": (["ExternalRiskEstimate", "AverageMInFile"], ["NetFractionRevolvingBurden"]),
    "mortgages": (["pirat", "lvrat", "chist", "mhist"], []),
}


def tables(folder):
    """Return each table's header, and a generator of its rows."""
    losses = (Figure(f"Loss / {name}'s") for name in ("CatBoost", "LightGBM", "the free model"))
    header = "Data", Group("Half", total="Both"), *losses, Figure("Time / the free model's")
    return {"monotone": (header, rows(folder))}


def problems(folder):
    """Yield each table's name, half, rows and directions. Every second one is for tuning."""
    for number, (name, (rising, falling)) in enumerate((NUMBERS | CLASSES).items()):
        data = split(*read(folder, name), name in CLASSES, ROWS, 0)
        directions = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
        yield name, "Other" if number % 2 else "Tuning", data, directions


def peers(data, directions):
    """Return the runs of CatBoost and LightGBM."""
    models, signs = (
        (boosting.catboost(data), boosting.lightgbm(data)),
        data.X.columns.map(directions),
    )
    for own in models:
        own.model.set_params(monotone_constraints=signs.fillna(0).astype(int).tolist())
    models[1].model.set_params(monotone_constraints_method="advanced")  # which constrains least
    return [run(own, data) for own in models]


def rows(folder):
    """Yield a table row for each problem."""
    for name, half, data, directions in problems(folder):
        free, own = run(ours(data), data), run(ours(data, monotone=directions), data)
        ratios = [own.loss / other.loss for other in (*peers(data, directions), free)]
        yield name, half, *(f"{each:.3f}" for each in (*ratios, own.seconds / free.seconds))
