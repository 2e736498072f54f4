from tools import layers


def test_includes_that_point_the_wrong_way_are_found(tmp_path):
    files = {
        "ops/good.cpp": '#include <vector>\n#include "hlo/value.h"\n#include "ops/indices.h"\n',
        "ops/kernel.cpp": '#include "cpu/kernels/product.h"\n',
        "ops/torch.h": "#include <ATen/Tensor.h>\n",
        "run/up.cpp": '#include "debug/dump.h"\n#include <ATen/Tensor.h>\n',
        "new/any.h": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    found = [violation.partition(":")[0] for violation in layers.violations(tmp_path)]
    assert found == ["new/any.h", "ops/kernel.cpp", "ops/torch.h", "run/up.cpp"]
