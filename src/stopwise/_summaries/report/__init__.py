"""The report: one HTML page that needs no other file.

The user's names and labels appear only in the HTML, where the template escapes them. None reaches
matplotlib, which would read "$" as mathematics and lacks the glyphs of most scripts.
"""

from stopwise._summaries.report.page import write_report

__all__ = ["write_report"]
