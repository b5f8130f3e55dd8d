"""``stopwise export``."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.testing import assert_allclose

from tests.onnx_runs import feed


def test_the_graph_gives_what_predict_does(command, homes):
    homes["Lift"] = homes["Lift"].map({True: "yes", False: "no"})
    command.fit(homes, "--model", "linear,additive,laplacian")
    shown = command("export", "model", "--out", "model.onnx", "--interval", 0.8)
    assert "'City', 'Lift': strings" in shown
    session = onnxruntime.InferenceSession("model.onnx")
    outputs = session.run(["prediction", "lower", "upper"], feed(session, homes))
    assert_allclose(np.transpose(outputs), command.predict(homes, "--interval", 0.8), rtol=1e-9)


def test_only_a_graph_is_replaced(command, plain):
    command.fit(plain)
    for _ in range(2):
        command("export", "model", "--out", "model.onnx")
    assert "would be lost" in command.error("export", "model", "--out", "table.csv")
    assert "is an input" in command.error("export", "model", "--out", "model", "--force")


def test_refusals_name_the_way_forward_and_write_nothing(command, plain, monkeypatch):
    notes = [f"a {'fine' if y > 5 else 'poor'} house, lot {n}" for n, y in enumerate(plain.Price)]
    command.fit(plain.assign(note=notes))
    error = command.error("export", "model", "--out", "model.onnx")
    assert "'note'" in error
    assert "--ignore" in error
    command.fit(plain.assign(Price=np.where(plain.Price > 5, "dear", "cheap")))
    assert "--interval" in command.error(
        "export", "model", "--out", "model.onnx", "--interval", 0.9
    )
    monkeypatch.setitem(sys.modules, "stopwise._graph.writing", None)
    assert "stopwise[onnx]" in command.error("export", "model", "--out", "model.onnx")
    assert not Path("model.onnx").exists()
