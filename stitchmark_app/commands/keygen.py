"""`stitchmark keygen`"""

import argparse
from pathlib import Path

from stitchmark.errors import InputError
from stitchmark_app import options, output


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("keygen", description="Make a secret for marking images.")
    parser.add_argument("secret", type=Path, metavar="SECRET", help="the file to write")
    parser.add_argument("--rotate", action="store_true", help="add a new key to an existing secret")
    options.add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from stitchmark.secret import Secret

    if args.rotate:
        secret = Secret.rotate(args.secret)
        text = (
            f"Added key {secret.current.fingerprint} to {args.secret}, which now holds {len(secret.keys)}. "
            "Old marks are still found. Back the file up again: older backups lack the new key. "
            "Public detectors that you made before will not see new marks: distil a new one."
        )
    elif args.secret.exists():
        raise InputError(
            f"{args.secret} already exists and will not be replaced. To add a key, use --rotate."
        )
    else:
        secret = Secret.create()
        secret.save(args.secret)
        text = (
            f"Wrote {args.secret} (key {secret.current.fingerprint}). Back it up and keep it private: "
            "without it, your marks cannot be found."
        )
    fields = {"path": str(args.secret), "key": secret.current.fingerprint, "keys": len(secret.keys)}
    output.result(text, fields, as_json=args.json)
    return output.DONE
