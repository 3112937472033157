"""Do to a marked model what a thief would, and see what is left of the mark."""

from frontier.auditing.run import CHANGES, AuditRow, audit

__all__ = ["CHANGES", "AuditRow", "audit"]
