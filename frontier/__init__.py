"""Watermark a classifier by adversarial frontier stitching, and verify a suspect through its answers alone.

After Le Merrer, Pérez and Trédan, "Adversarial Frontier Stitching for Remote Neural Network Watermarking".
"""

from frontier.adversaries import gen_adversaries
from frontier.auditing import CHANGES, AuditRow, audit
from frontier.evidence import write_evidence
from frontier.key import Key
from frontier.marking import watermark, watermark_copies
from frontier.verification import Verdict, verify

__all__ = [
    "CHANGES",
    "AuditRow",
    "Key",
    "Verdict",
    "audit",
    "gen_adversaries",
    "verify",
    "watermark",
    "watermark_copies",
    "write_evidence",
]
