import numpy as np
import pytest
from small_models import DATA, UNSEEN, marked, trained

import frontier
from frontier.plots import audit_chart
from stitchmark import InputError


def test_audit_changes_only_copies_and_its_thieves_are_competent_or_flagged():
    model, key = marked()
    weights, changes = model.get_weights(), [name for name in frontier.CHANGES if name != "extract-scores"]
    rows = frontier.audit(model, key, DATA, UNSEEN, changes=changes, extraction_epochs=0.2, verbose=0)
    rows = {row.change: row for row in rows}
    assert all(map(np.array_equal, weights, model.get_weights(), strict=True)) and list(rows) == changes
    owner = rows["unchanged"]
    assert owner.third_party and rows["quantise"].third_party
    for change in ("fine-tune", "new-head", "new-last-layer", "int8-tflite", "prune-50", "overwrite"):
        assert rows[change].verified and rows[change].accuracy > owner.accuracy - 0.05, rows[change]
        assert (rows[change].accuracy, rows[change].key_errors) != (owner.accuracy, owner.key_errors)
    assert rows["extract-labels"].inconclusive and rows["extract-disjoint"].key_errors != owner.key_errors
    assert all(row.inconclusive == (row.accuracy < owner.accuracy - 0.05) for row in rows.values())
    assert audit_chart(list(rows.values())).startswith(b"\x89PNG")
    with pytest.raises(InputError, match="nothing to audit"):
        frontier.audit(trained(1), key, DATA)
