"""A small HTTP service for a saved model: ``python examples/service.py MODEL [PORT]``.

POST a JSON object of one row's values, or a list of such objects.
"""

import json
import sys
import warnings
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import stopwise

MOST_BYTES = 1_000_000


def answer(model, rows):
    """Return lists with an item for each row."""
    rows = rows if isinstance(rows, list) else [rows]
    if not (rows and all(isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows)):
        raise ValueError("Send an object of a row's values, or a list of them with the same keys.")
    if hasattr(model, "classes_"):
        chances = model.predict_proba(rows)
        return {"classes": model.classes_.tolist(), "probabilities": chances.tolist()}
    lower, upper = model.predict_interval(rows, 0.9)
    named = {"prediction": model.predict(rows), "lower": lower, "upper": upper}
    return {name: values.tolist() for name, values in named.items()}


def server_for(model, port):
    """Return a server on this machine alone. Its threads share the model."""
    # Refuse a word among numbers or dates, as the client would not see the warning.
    warnings.filterwarnings("error", ".* counts as a gap")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            try:
                if not 0 < (size := int(self.headers.get("Content-Length", 0))) <= MOST_BYTES:
                    raise ValueError(f"Send between 1 and {MOST_BYTES:,} bytes.")
                status, body = HTTPStatus.OK, answer(model, json.loads(self.rfile.read(size)))
            except (ValueError, UserWarning, RecursionError) as error:
                status, body = HTTPStatus.BAD_REQUEST, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    path, port = [*sys.argv[1:], 8000][:2]
    server_for(stopwise.load(path), int(port)).serve_forever()
