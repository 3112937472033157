"""The studio's state and results, in words for someone who has not read the docs."""

from collections.abc import Mapping
from typing import Any

from stitchmark_app.ui.protector import Protector
from stitchmark_app.ui.state import Work
from stitchmark_app.ui.studio import Studio


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 2:
        return "a minute"
    return f"{minutes} minutes" if minutes < 100 else f"{minutes / 60:.1f} hours"


def _outcome(work: Work) -> tuple[str, str]:
    row = work.row
    if not row or not work.place:
        return ("bad", row["error"]) if "error" in row else ("waiting", "Not protected yet.")
    earlier = " An earlier copy is still in the folder." if "earlier_output" in row else ""
    if "error" in row:
        return "bad", f"NOT protected. {row['error']}{earlier}"
    if not row["ok"]:
        cause = "The mark could not be read back." if row["took"] else "The cloak came out too weak."
        return "bad", f"NOT protected. {cause} Try more strength or effort.{earlier}"
    if "effect" not in row:
        return "good", f"Was already protected. Saved as {work.place.name}."
    effects = f"Cloak effect {row['effect']:.0%}, against {max(row['noise_effect'], 0):.0%} for plain noise."
    return "good", f"Cloaked, marked and tagged. {effects} Saved as {work.place.name}."


def overview(studio: Studio, protector: Protector) -> dict[str, Any]:
    with studio.changed:
        state, queue, pending, current = studio.state, studio.queue, studio.pending, protector.current
        works, outdated = [], {work.id for work in pending}
        for work in state.works:
            kind, text = _outcome(work)
            if work is current:
                kind, text = "busy", f"{protector.stage.capitalize()}…" if work.queued else "Stopping…"
            elif work.queued:
                kind, text = "busy", "Waiting for its turn."
            elif kind == "good" and work.id in outdated:
                text += " Made with earlier settings."
            version = hash(str((work.made_with, work.row))) if "output" in work.row else None
            share = protector.share if work is current else None
            works.append({"id": work.id, "name": work.name, "kind": kind, "text": text, "share": share})
            works[-1]["result"] = None if version is None else str(version)
        time = duration(protector.seconds_for(queue or pending))
        guess = "" if state.pace else " This is a rough guess until your first image is under way."
        fingerprints = studio.keyring.fingerprints
        return {
            "choices": state.choices.model_dump(mode="json"),
            "works": works,
            "running": bool(queue),
            "pending": len(pending),
            "time": f"About {time}{' left' if queue else ' in all'}.{guess}" if queue or pending else "",
            "problem": protector.problem,
            "keys": fingerprints,
            "backed_up": set(fingerprints) <= set(state.backed_up),
        }


def verdict(fields: Mapping[str, Any], fingerprints: list[str]) -> dict[str, Any]:
    if fields["found"]:
        lines = [f"Your mark is in this image. It was made with secret {fields['key']}."]
        lines += [f"It carries the number {fields['message']}."] * (fields["message"] is not None)
        lines += [
            "It is cloaked, with its pixels just as they were saved."
            if fields["cloaked"]
            else "A mark alone does not show whether this copy is cloaked."
        ]
    elif fields["too_small"]:
        lines = ["This image is too small to tell."]
    else:
        lines = ["Your mark was not found.", "Heavy edits can erase a mark, so the image may still be yours."]
    tag = fields["data_mining"]
    lines += [f"Its data-mining tag is {tag}." if tag else "It has no tag against AI training."]
    lines += [f"Checked with secret {' and '.join(fingerprints)}."]
    return {"found": fields["found"], "lines": lines}
