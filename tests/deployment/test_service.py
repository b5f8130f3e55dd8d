"""The example service answers as its model does."""

import json
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from numpy.testing import assert_allclose

from examples import service
from stopwise import TableClassifier, TableRegressor
from tests.tables.houses import QUICK, houses, in_classes

X, Y = houses(200)
ROWS = X[:3].assign(noise=None, sold=X.sold.astype(str)).to_dict("records")


@contextmanager
def posting_to(model):
    def post(text):
        with closing(HTTPConnection(*server.server_address)) as connection:
            connection.request("POST", "/", text)
            response = connection.getresponse()
            return response.status, json.load(response)

    with service.server_for(model, 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield post
        finally:
            server.shutdown()


def test_numbers_with_intervals_and_bad_requests():
    model, rows = TableRegressor(models=QUICK).fit(X, Y), X[:3].assign(noise=None)
    with posting_to(model) as post:
        status, body = post(json.dumps(ROWS))
        assert status == 200
        expected = model.predict(rows), *model.predict_interval(rows)
        assert_allclose([body["prediction"], body["lower"], body["upper"]], expected)
        status, body = post(json.dumps({"area": 50}))
        assert status == 400
        assert "'age'" in body["error"]
        bad = [ROWS[0] | {"age": "old"}, ROWS[0] | {"age": [1, 2]}, [ROWS[0], None], [ROWS[0], {}]]
        for text in "{", "3", "[]", "", "[3]", "{}", "[" * 5_000, *map(json.dumps, bad):
            assert post(text)[0] == 400


def test_classes():
    model = TableClassifier(models=QUICK).fit(X, in_classes(Y, 3))
    with posting_to(model) as post:
        _, body = post(json.dumps(ROWS[0]))
    assert body["classes"] == ["cheap", "dear", "fair"]
    assert_allclose(body["probabilities"], model.predict_proba(X[:1].assign(noise=None)))
