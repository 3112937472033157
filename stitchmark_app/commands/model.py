"""`stitchmark model`, which groups the commands for classifiers."""

from stitchmark_app import options
from stitchmark_app.commands import model_audit, model_verify, model_watermark


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("model", description="watermark, verify or audit a classifier")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for action in (model_watermark, model_verify, model_audit):
        action.register(actions)
