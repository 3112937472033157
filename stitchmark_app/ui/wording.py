"""Results, verdicts and failures, in words for someone who has not read the docs."""

import errno
from collections.abc import Iterator, Mapping
from typing import Any

from stitchmark.errors import StitchmarkError
from stitchmark_app.output import in_words
from stitchmark_app.ui.state import Choices, Result

DISK_FULL = "The disk is full. Make room, and press Protect to do the rest."
_STAGES = {
    "loading": "Getting the cloak ready. The first time, this downloads its networks",
    "style transfer": "Finding the style to move towards",
    "checking the budget": "Checking how visible the change is",
    "measuring": "Measuring the cloak",
    "measuring after edits": "Measuring what a website's edits leave of the cloak",
}
_DONE = {"cloak": "cloaked", "mark": "marked", "tag": "tagged"}


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 2:
        return "A few seconds" if seconds < 20 else "About a minute"
    return f"About {minutes} minutes" if minutes < 100 else f"About {minutes / 60:.1f} hours"


def stage(name: str) -> str:
    return f"{_STAGES.get(name, name.capitalize())}…"


def plainly(error: Exception) -> str:
    match error:
        case StitchmarkError():
            return str(error)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return DISK_FULL
        case OSError(strerror=str(cause)):
            return f"{error.filename or 'A file'} cannot be used: {cause.lower()}. Try another folder."
        case MemoryError():
            return "There is not enough memory. Close other programs, or use a smaller copy of the image."
    return f"stitchmark failed in a way that it did not expect. Please report this: {error}"


def success(result: Result) -> Iterator[str]:
    row, choices = result.row, result.choices
    steps = [_DONE[layer] for layer in choices.layers] + ["signed"] * bool(choices.signer)
    done = "Was already protected" if row.get("copied") else in_words(steps).capitalize()
    yield f"{done}. Saved as {result.path and result.path.name}."
    if "effect" in row:
        effects = row.get("effects", {"sd": {"family": "Stable Diffusion 1 and 2", **row}}).values()
        moved = in_words([f"{each['effect']:.0%} of the way for {each['family']}" for each in effects])
        noise = max(0, *(each["noise_effect"] for each in effects))
        yield (
            f"The cloak moves what an image generator sees towards another style: {moved}. "
            f"Noise that is as visible moves it {noise:.0%}. Other generators were not measured."
        )
    if row.get("removed"):
        yield f"Left out of the copy: {in_words(row['removed'])}."


def failure(failed: Result) -> Iterator[str]:
    row = failed.row
    if "error" in row:
        yield row["error"]
    elif not row.get("took", True):
        yield "The cloak came out too weak. Choose more strength or effort, and press Redo."
    else:
        yield "The mark would not survive an upload. Use a larger or more detailed copy of the image."
    if failed.path:
        yield f"That try was set aside as {failed.path}. Do not publish it."


def shortfall(result: Result, wanted: Choices) -> Iterator[str]:
    """How a good result differs from what the form now asks for."""
    made = result.choices
    if lacking := [_DONE[layer] for layer in wanted.layers if layer not in made.layers]:
        yield f"It is not {in_words(lacking)} yet."
    if made.keep_location != wanted.keep_location:
        yield "It may still say where it was taken." if made.keep_location else "Its location was removed."
    if made.signer != wanted.signer:
        yield f"It is signed as {made.signer}." if made.signer else "It is not signed yet."
    if made.cloak and wanted.cloak and (made.strength, made.effort) != (wanted.strength, wanted.effort):
        yield f"Made at {made.strength} strength and {made.effort} effort. Redo makes it anew."
    if made.folder != wanted.folder:
        yield f"It is in {made.folder}." + " Protect copies it to the new folder." * result.serves(wanted)


def verdict(fields: Mapping[str, Any], fingerprints: list[str]) -> Iterator[str]:
    """From the fields of `stitchmark detect --json`."""
    if fields["found"]:
        yield from _found(fields, name_key=len(fingerprints) > 1)
    elif fields["transplanted"]:
        yield "This does not show that the picture is yours."
        yield "It holds a mark that you made for another picture. Someone may have copied it over."
    elif fields["too_small"] or fields["too_damaged"]:
        yield f"This copy is too {'small' if fields['too_small'] else 'damaged'} to tell. Find a better one."
    else:
        yield "Your mark was not found."
        yield "Heavy edits can erase a mark, so the image may still be yours."
        yield "If you marked it with another secret, import that one and check again."
    if (tag := fields["data_mining"]) and "PROHIBITED" in tag:
        yield "Its tag asks that it not be used to train AI."
    else:
        yield "It has no tag against AI training."
    if fields["credentials"]:
        yield _signature(fields["credentials"])


def _signature(credentials: Mapping[str, Any]) -> str:
    """The page trusts its own identities alone."""
    signer = credentials["signer"] or "an unnamed signer"
    if credentials["trusted"]:
        return f"You signed it as {signer}, and it has not been changed since."
    if credentials["fits"]:
        return f"It is signed in the name of {signer}, but not from this page. Anyone can sign in any name."
    state = "were not checked" if credentials["fits"] is None else "do not fit it"
    return f"Its Content Credentials {state}: {credentials['problem']}."


def _found(fields: Mapping[str, Any], name_key: bool) -> Iterator[str]:
    marks = fields["marks"]
    yield (
        "Your mark is in this image." if len(marks) < 2 else f"{len(marks)} of your marks are in this image."
    )
    if name_key:
        yield f"It was made with the secret {fields['key']}."
    if numbers := sorted({mark["message"] for mark in marks} - {None}):
        yield f"It carries the number{'s' * (len(numbers) > 1)} {in_words(list(map(str, numbers)))}."
    if not fields["bound"]:
        yield "It is of an older kind, which can be copied to another picture. Compare with your original."
    if any(mark["replaced"] for mark in marks):
        yield "A part of your picture was replaced. The report shows which."
    if fields["cloaked"]:
        yield "It is cloaked, with its pixels just as they were saved."
    else:
        yield "A mark alone does not show whether this copy is cloaked."
