"""No request to a prepared function waits for the compiler."""

import pytest

from tests.api.test_docs import first_program
from tests.support import run_script

CHECKS = """
import torch_xla.debug.metrics as met
from tests.support import compilations, executions

before, launched = compilations(), executions()
assert before >= 1
model.cpu()
with torch.no_grad():
    torch.testing.assert_close(answers, [model(each).mean((2, 3)) for each in requests])
model.to("xla")
for request in [requests[2]] * 300 + [requests[3]] * 3 + [torch.zeros(100, 3, 8, 8)]:
    serve(request)
assert compilations() == before and executions() >= launched + 3
"""


@pytest.mark.parametrize("as_accelerator", "01")
def test_the_example_and_sizes_that_it_was_not_prepared_for(tmp_path, as_accelerator):
    source = first_program("docs/serving.md") + CHECKS
    if as_accelerator == "1":  # the range is served by padding
        source += 'assert met.counter_value("UnpreparedGraph") == 1'
    run_script(source, tmp_path, XLA_CPU_AS_ACCELERATOR=as_accelerator)
