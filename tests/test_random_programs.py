import pytest
import torch

from tests import programs
from tests.support import script_result


@pytest.mark.parametrize("seed", range(40))
def test_compiled_programs_agree_with_the_cpu(seed):
    dtype = [torch.float32, torch.float32, torch.float64, torch.int64][seed % 4]
    program = programs.generate(seed)
    assert not programs.differs(program, dtype), programs.shrink(program, dtype)


def test_interpreted_programs_agree_with_the_cpu(tmp_path):
    source = """
        from tests import programs
        print([seed for seed in range(400) if programs.differs(programs.generate(seed))])
    """
    assert script_result(source, tmp_path, XLA_TIER="interpreted") == []
