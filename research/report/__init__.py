"""One self-contained page of findings."""

from .page import check_page, findings_section, table, write_page, write_report

__all__ = ["check_page", "findings_section", "table", "write_page", "write_report"]
