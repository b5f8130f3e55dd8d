"""Run benchmarks against scikit-learn, and print or publish their tables."""

import argparse
import itertools
import os
import platform
from importlib.metadata import version
from pathlib import Path

import psutil
from threadpoolctl import threadpool_info

from benchmarks import (
    accuracy,
    chunks,
    classification,
    command,
    crossover,
    deviances,
    forecasts,
    gpu,
    intervals,
    inverse,
    kernels,
    rates,
    risk_curve,
    robust,
    rules,
    speed,
    tables,
)
from benchmarks.page import PAGE, with_section

NAMES = [*speed.WORKLOADS, "spectra", "growth", "accuracy", "crossover", "rules", "public-rules"]
NAMES += ["risk", "logistic", "svc", "robust", "intervals", "command", "nystrom", "search"]
NAMES += ["rates-linear", "rates-speed", "rates-bands", "rates-large", "rates-kernels"]
NAMES += ["tables-1000", "tables-4000", "tables-40000", "tables-peers", "tables-large"]
NAMES += ["intervals-adaptive", "intervals-time", "deviances", "deviances-tables"]
NAMES += ["forecast", "best-schedule", "forecast-speed", "deblurring", "pls"]
NAMES += ["sparse-engines", "separable", "predict", "chunks", "gpu"]
NEED_FOLDER = {"accuracy", "public-rules", "logistic", "svc", "robust", "intervals"}
NEED_FOLDER |= {"growth", "nystrom", "search", "rates-linear", "rates-kernels"}
NEED_FOLDER |= {"tables-1000", "tables-4000", "tables-40000", "tables-peers"}
NEED_FOLDER |= {"intervals-adaptive", "intervals-time", "deviances", "deviances-tables"}
NEED_FOLDER |= {"forecast", "best-schedule", "pls"}
NEED_FOLDER |= {name for name, workload in speed.WORKLOADS.items() if workload.needs_folder}


def main():
    """Run the benchmarks named on the command line."""
    options = _parse_arguments()
    results = {}
    if workloads := [name for name in speed.WORKLOADS if name in options.names]:
        summaries = []

        def details():
            for name in workloads:
                summary, rows = speed.contest(name, options.data, options.repeats)
                summaries.append(summary)
                yield from rows

        results["contenders"] = _table(speed.HEADER, details())
        results["speed"] = _table(speed.SUMMARY_HEADER, summaries)
    if "spectra" in options.names:
        results["spectra"] = _table(speed.SPECTRA_HEADER, speed.spectra_rows(options.repeats))
    if "growth" in options.names:
        results["growth"] = _table(speed.GROWTH_HEADER, speed.growth_rows(options.data))
    if "accuracy" in options.names:
        results["accuracy"] = _table(accuracy.HEADER, accuracy.rows(options.data))
    if "crossover" in options.names:
        results["crossover"] = _table(crossover.HEADER, crossover.rows(options.repeats))
    if "rules" in options.names:
        results["rules"] = _table(rules.HEADER, rules.rows())
        results["plug-in"] = _table(rules.PLUG_IN_HEADER, rules.plug_in_rows())
    if "public-rules" in options.names:
        results["public-rules"] = _table(rules.PUBLIC_HEADER, rules.public_rows(options.data))
    if "risk" in options.names:
        results["risk"] = _table(risk_curve.HEADER, risk_curve.rows())
        results["landweber"] = _table(risk_curve.PEER_HEADER, risk_curve.peer_rows())
    if "logistic" in options.names:
        results["logistic"] = _table(classification.HEADER, classification.rows(options.data))
    if "svc" in options.names:
        results["svc"] = _table(
            classification.KERNEL_HEADER, classification.kernel_rows(options.data)
        )
    if "robust" in options.names:
        results["robust"] = _table(robust.HEADER, robust.rows(options.data))
    if "intervals" in options.names:
        results["intervals"] = _table(intervals.HEADER, intervals.rows(options.data))
    if "command" in options.names:
        results["command"] = _table(command.HEADER, command.rows(options.repeats))
    if "nystrom" in options.names:
        results["nystrom"] = _table(
            speed.HEADER, kernels.nystrom_rows(options.data, options.repeats)
        )
    if "search" in options.names:
        rows = kernels.search_rows(options.data, options.repeats)
        results["search"] = _table(kernels.SEARCH_HEADER, rows)
    listed = rates.tables(options.data, options.repeats) | tables.tables(options.data)
    listed |= intervals.tables(options.data) | deviances.tables(options.data)
    listed |= forecasts.tables(options.data) | inverse.tables(options.data)
    listed["sparse-engines"] = crossover.SPARSE_HEADER, crossover.sparse_rows()
    listed["separable"] = classification.SEPARABLE_HEADER, classification.separable_rows()
    listed["predict"] = command.PREDICT_HEADER, command.predict_rows(options.repeats)
    for name, (header, rows) in listed.items():
        if name in options.names:
            results[name] = _table(header, rows)
    if "chunks" in options.names:
        results["chunks"] = _table(chunks.HEADER, chunks.rows(options.repeats))
    if "gpu" in options.names:
        if device := gpu.device_name():
            table = _table(gpu.HEADER, gpu.rows(options.repeats))
            results["gpu"] = f"{table}\n\nThe device is an {device}, with torch {version('torch')}."
        else:
            print("gpu: skipped, as it needs torch and a CUDA device")
    if options.write:
        page = PAGE.read_text(encoding="utf-8")
        for name, table in results.items():
            page = with_section(page, name, f"{table}\n\n{_setting()}\n")
        PAGE.write_text(page, encoding="utf-8")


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
    """Print a Markdown table as its rows arrive, and return it."""
    lines = []
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        lines.append(f"| {' | '.join(map(str, row))} |")
        print(lines[-1], flush=True)
    print()
    return "\n".join(lines)


def _setting():
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn"))
    return (
        f"Measured on {os.cpu_count()} {platform.machine()} cores with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {blas['internal_api']} "
        f"({blas.get('architecture', 'unknown')} kernels), Python {platform.python_version()}, "
        f"{packages}."
    )


if __name__ == "__main__":
    main()
