"""Each command's JSON follows the schema that is published for it."""

import json

import jsonschema
import pytest

from tests.support import schemas
from tests.support.programs import ROOT, SAMPLES


@pytest.mark.parametrize(
    "arguments",
    [
        ("diff", SAMPLES / "no_leak"),
        ("diff", SAMPLES / "unity_race_track"),
        ("show", SAMPLES / "clones" / "0.snapdiff"),
        ("why", SAMPLES / "clones" / "0.snapdiff", "Material"),
        ("trend", ROOT / "tests" / "data" / "formats" / "timeline-1.csv"),
        ("compare", SAMPLES / "clones", SAMPLES / "no_leak"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_output_follows_its_published_schema(cli, arguments):
    published = json.loads(cli("schema", arguments[0]).out)
    assert published == schemas.schema_of(arguments[0]), "run: python -m tests.support.schemas"
    jsonschema.validate(cli(*arguments, "--format", "json").json, published)
