"""`stitchmark identity`"""

import argparse
import getpass
from pathlib import Path

from stitchmark.atomic import refuse_existing, write_file
from stitchmark.errors import InputError
from stitchmark_app import options
from stitchmark_app.output import DONE, result


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("identity", description="make an identity that signs Content Credentials")
    parser.add_argument("file", type=Path, metavar="FILE", help="a new file, such as me.identity")
    parser.add_argument("--name", help="who signs, as everyone who checks a file will see it")
    own = parser.add_argument_group("in place of --name, a certificate that an authority issued to you")
    own.add_argument("--certificate", type=Path, metavar="PEM", help="yours, then any intermediate ones")
    own.add_argument("--key", type=Path, metavar="PEM", help="its private key; a password is asked for")
    options.add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from stitchmark.credentials import Identity

    if bool(args.certificate) != bool(args.key) or (args.name is None and not args.certificate):
        raise InputError("Give --name, or else both --certificate and --key.")
    public = args.file.with_name(f"{args.file.name}.pem")
    refuse_existing(args.file, public)
    if args.certificate:
        key = args.key.read_bytes()
        password = getpass.getpass(f"Password of {args.key}: ").encode() if b"ENCRYPTED" in key else None
        identity = Identity.from_certificate(args.certificate.read_bytes(), key, password)
        if args.name not in (None, identity.name):
            raise InputError(f"The certificate signs as {identity.name!r}. Leave --name out.")
    else:
        identity = Identity.create(args.name)
    identity.save(args.file)
    write_file(public, identity.certificate.encode())
    text = (
        f"Wrote {args.file}, which signs as {identity.name}. Back it up and keep it private.\n"
        f"Wrote {public}, which is public: whoever is to trust your signatures passes it to `detect --trust`."
    )
    if not args.certificate:
        text += "\nPublic validators do not know a self-made identity, and show its signer as unknown."
    fields = {"path": str(args.file), "certificate": str(public), "name": identity.name}
    result(text, fields | {"fingerprint": identity.fingerprint}, as_json=args.json)
    return DONE
