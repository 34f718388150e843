"""One HTML file about a fit, and its plots."""

from ppl_models.report.page import write_report

__all__ = ["write_report"]
