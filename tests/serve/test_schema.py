import pytest
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from memory_rag.testing import ScriptedModel


@pytest.fixture
def served(serve, shop):
    return serve(ScriptedModel(default="It is 30 days [1]."))


def test_schemathesis_finds_no_server_error(served):
    schema = schemathesis.openapi.from_url(f"{served.url}/openapi.json")
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 15
    for operation in operations:

        @settings(max_examples=10, phases=[Phase.generate])
        @given(operation.as_strategy() | operation.as_strategy(schemathesis.GenerationMode.NEGATIVE))
        def check(case):
            response = case.call(headers=served.headers("admin"))
            case.validate_response(response, checks=[not_a_server_error, response_schema_conformance])

        check()
