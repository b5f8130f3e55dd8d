"""The report: one HTML page that needs no other file.

The user's names and labels appear only in the HTML, where the template escapes them. None reaches
matplotlib, which would read "$" as mathematics and lacks the glyphs of most scripts.
"""

from stopwise._app.report.page import write_report
from stopwise._app.report.scored import Scored

__all__ = ["Scored", "write_report"]
