"""All that the page shows of the list, as it asks for it about once a second."""

from typing import Any

from stitchmark_app.ui import wording
from stitchmark_app.ui.portfolio import Portfolio, is_in_place
from stitchmark_app.ui.queue_runner import QueueRunner
from stitchmark_app.ui.state import Choices, Work


def _outcome(work: Work, choices: Choices) -> tuple[str, list[str]]:
    failed = list(wording.failure(work.failure)) if work.failure else []
    if work.result and is_in_place(work.result):
        lines = [*wording.success(work.result), *wording.shortfall(work.result, choices)]
        return "good", lines + (["A later try failed, and this copy was kept.", *failed] if failed else [])
    if failed:
        return "bad", [f"NOT protected. {failed[0]}", *failed[1:]]
    if work.result:
        return "waiting", [f"{work.result.path} was moved or edited since it was saved. Redo makes it again."]
    return "waiting", ["Not protected yet."]


def _row(work: Work, portfolio: Portfolio, runner: QueueRunner, key: str) -> dict[str, Any]:
    choices, result, in_hand = portfolio.state.choices, work.result, work is runner.current
    kind, lines = _outcome(work, choices)
    as_chosen = kind == "good" and result and (result.choices, result.key) == (choices, key)
    action = "" if as_chosen else "Redo" if result or work.failure else "Try this one"
    if busy := in_hand or bool(work.queued):
        doing = wording.stage(runner.stage) if work.queued else "Stopping…"
        kind, lines, action = "busy", [doing if in_hand else "Waiting for its turn."], ""
    return {
        "id": work.id,
        "name": work.name,
        "kind": kind,
        "busy": busy,
        "lines": lines,
        "action": action,
        "share": runner.share if in_hand else None,
        "comparable": kind == "good" or (kind == "bad" and is_in_place(work.failure)),
    }


def overview(portfolio: Portfolio, runner: QueueRunner) -> dict[str, Any]:
    with portfolio.changed:
        state, queue, pending = portfolio.state, portfolio.queue, portfolio.pending
        keys = portfolio.keyring.fingerprints
        time = f"{wording.duration(runner.seconds_for(queue or pending))} {'left' if queue else 'in all'}."
        if state.choices.cloak not in state.paces:
            time += " This is a rough guess until your first image is under way."
        return {
            "choices": state.choices.model_dump(mode="json"),
            "works": [_row(work, portfolio, runner, keys[0]) for work in state.works],
            "running": bool(queue),
            "pending": len(pending),
            "time": time if queue or pending else "",
            "problem": runner.problem,
            "keys": keys,
            "backed_up": set(keys) <= set(state.backed_up),
        }
