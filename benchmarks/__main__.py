"""Run benchmarks against scikit-learn, and print or publish their tables."""

import argparse
import os
import platform
from importlib.metadata import version
from pathlib import Path

import psutil
from threadpoolctl import threadpool_info

from benchmarks import (
    accuracy,
    arena,
    chunks,
    classification,
    cluster,
    command,
    crossover,
    deployment,
    deviances,
    forecasts,
    gpu,
    intervals,
    inverse,
    kernels,
    monotone,
    new_rows,
    probes,
    quantiles,
    rates,
    rating,
    risk_curve,
    robust,
    rules,
    series,
    shapes,
    speed,
    tables,
)
from benchmarks.page import PAGE, line, markdown, with_table
from benchmarks.summaries import summary

NAMES = [*speed.WORKLOADS, "spectra", "growth", "accuracy", "crossover", "rules", "public-rules"]
NAMES += ["risk", "logistic", "svc", "robust", "intervals", "command", "nystrom", "search"]
NAMES += ["rates-linear", "rates-speed", "rates-bands", "rates-large", "rates-kernels"]
NAMES += ["tables-bagged", "new-rows", "series", "series-plain"]
NAMES += ["tables-peers", "tables-catboost", "tables-shapes"]
NAMES += ["deployment", "deployment-files", "shapley"]
NAMES += ["monotone", "quantiles", "rating"]
NAMES += ["intervals-adaptive", "intervals-time", "deviances", "deviances-tables"]
NAMES += ["forecast", "best-schedule", "forecast-speed", "deblurring", "pls"]
NAMES += ["sparse-engines", "separable", "probes", "predict", "chunks", "cluster", "gpu"]
NEED_FOLDER = {"accuracy", "public-rules", "logistic", "svc", "robust", "intervals"}
NEED_FOLDER |= {"growth", "nystrom", "search", "rates-linear", "rates-kernels"}
NEED_FOLDER |= {"tables-bagged", "tables-peers", "tables-catboost"}
NEED_FOLDER |= {"deployment", "deployment-files", "shapley", "monotone", "quantiles", "rating"}
NEED_FOLDER |= {"intervals-adaptive", "intervals-time", "deviances", "deviances-tables"}
NEED_FOLDER |= {"new-rows", "series", "forecast", "best-schedule", "pls"}
NEED_FOLDER |= {name for name, workload in speed.WORKLOADS.items() if workload.needs_folder}
_RUN_WITH = {"plug-in": "rules", "landweber": "risk"}
# The page has no place for these tables. Its prose quotes some of them.
_ONLY_PRINTED = {"contenders", "growth", "crossover", "sparse-engines", "spectra", "search"}
_ONLY_PRINTED |= {"plug-in", "risk", "landweber", "forecast-speed", "predict", "rates-large"}
_ONLY_PRINTED |= {"chunks", "command", "gpu"}


def main():
    """Run the benchmarks named on the command line."""
    options = _parse_arguments()
    results = {}
    if workloads := [name for name in speed.WORKLOADS if name in options.names]:
        summaries = []

        def details():
            for name in workloads:
                overview, rows = speed.contest(name, options.data, options.repeats)
                summaries.append(overview)
                yield from rows

        results["contenders"] = _table(speed.HEADER, details())
        results["speed"] = _table(speed.SUMMARY_HEADER, summaries)
    for name, (header, rows) in _tables(options.data, options.repeats).items():
        if _RUN_WITH.get(name, name) in options.names:
            results[name] = _table(header, rows)
    if "gpu" in options.names:
        if device := gpu.device_name():
            table = _table(gpu.HEADER, gpu.rows(options.repeats))
            results["gpu"] = f"{table}\n\nThe device is an {device}, with torch {version('torch')}."
        else:
            print("gpu: skipped, as it needs torch and a CUDA device")
    if options.write:
        page = PAGE.read_text(encoding="utf-8")
        for name, table in results.items():
            if name not in _ONLY_PRINTED:
                page = with_table(page, name, table, _setting())
        PAGE.write_text(page, encoding="utf-8")


def _tables(folder, repeats):
    """Return each table's header, and a generator that measures its rows."""
    return {
        "spectra": (speed.SPECTRA_HEADER, speed.spectra_rows(repeats)),
        "growth": (speed.GROWTH_HEADER, speed.growth_rows(folder)),
        "accuracy": (accuracy.HEADER, accuracy.rows(folder)),
        "crossover": (crossover.HEADER, crossover.rows(repeats)),
        "sparse-engines": (crossover.SPARSE_HEADER, crossover.sparse_rows()),
        "rules": (rules.HEADER, rules.rows()),
        "plug-in": (rules.PLUG_IN_HEADER, rules.plug_in_rows()),
        "public-rules": (rules.PUBLIC_HEADER, rules.public_rows(folder)),
        "risk": (risk_curve.HEADER, risk_curve.rows()),
        "landweber": (risk_curve.PEER_HEADER, risk_curve.peer_rows()),
        "logistic": (classification.HEADER, classification.rows(folder)),
        "svc": (classification.KERNEL_HEADER, classification.kernel_rows(folder)),
        "separable": (classification.SEPARABLE_HEADER, classification.separable_rows()),
        "robust": (robust.HEADER, robust.rows(folder)),
        "intervals": (intervals.HEADER, intervals.rows(folder)),
        "command": (command.HEADER, command.rows(repeats)),
        "predict": (command.PREDICT_HEADER, command.predict_rows(repeats)),
        "nystrom": (speed.HEADER, kernels.nystrom_rows(folder, repeats)),
        "search": (kernels.SEARCH_HEADER, kernels.search_rows(folder, repeats)),
        **rates.tables(folder, repeats),
        **arena.tables(folder),
        **deployment.tables(folder),
        **monotone.tables(folder),
        **quantiles.tables(folder),
        **rating.tables(folder),
        "tables-shapes": (shapes.HEADER, shapes.rows()),
        **tables.tables(folder),
        "new-rows": (new_rows.HEADER, new_rows.rows(folder)),
        **series.tables(folder),
        **intervals.tables(folder),
        **deviances.tables(folder),
        **forecasts.tables(folder),
        **inverse.tables(folder),
        "probes": (probes.HEADER, probes.rows()),
        "cluster": (cluster.HEADER, cluster.rows()),
        "chunks": (chunks.HEADER, chunks.rows(repeats)),
    }


def _parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; by default all")
    parser.add_argument("--data", type=Path, help="folder of the public data sets, as NAME.csv.gz")
    parser.add_argument("--repeats", type=int, default=3, help="timed fits after the warm-up")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/benchmarks.md")
    options = parser.parse_args()
    options.names = set(options.names or NAMES)
    if unknown := options.names - set(NAMES):
        parser.error(f"unknown benchmark {', '.join(unknown)}; choose from {', '.join(NAMES)}")
    if (needy := options.names & NEED_FOLDER) and not (options.data and options.data.is_dir()):
        parser.error(f"--data must name the data folder to run {' and '.join(sorted(needy))}")
    if options.write and set() < options.names & set(speed.WORKLOADS) < set(speed.WORKLOADS):
        parser.error("--write replaces the whole speed table, so it needs all its workloads")
    return options


def _table(header, rows):
    """Print a table as its rows arrive, then any summary. Return the one that the page keeps."""
    print(markdown(header, []), flush=True)
    measured = []
    for row in rows:
        measured.append(row)
        print(line(row), flush=True)
    print()
    if not (reduced := summary(header, measured)):
        return markdown(header, measured)
    print(markdown(*reduced), end="\n\n")
    return markdown(*reduced)


def _setting():
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    return [
        f"{os.cpu_count()} {platform.machine()} cores",
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        f"{blas['internal_api']} ({blas.get('architecture', 'unknown')} kernels)",
        f"Python {platform.python_version()}",
        *(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn")),
    ]


if __name__ == "__main__":
    main()
