"""The cache on disk. A tiny cache in memory lets one process stand for many."""

import pytest

from tests.support import script_result

SCENARIOS = """
    import json, os, pathlib, random, resource, torch, torch_xla
    import torch_xla.debug.metrics as met, torch_xla.runtime as xr

    def run(sizes=(2, 3)):
        met.clear_all()
        for size in sizes:
            x = torch.rand(size, size)
            torch.testing.assert_close((x.to('xla').tanh() @ x.to('xla')).cpu(), x.tanh() @ x)
        return met.counter_value('UncachedCompile') or 0

    def entries(folder='lazuli'):
        return sorted(pathlib.Path(folder).iterdir())

    def damaged(damage):
        for path in entries():
            path.write_bytes(damage(bytearray(path.read_bytes())))
        return [run(), run()]

    def flip(data):
        data[random.randrange(len(data))] ^= 1 << random.randrange(8)
        return data

    random.seed(0)
    found = dict(cold=run(), warm=run(), modes=[path.stat().st_mode & 0o777 for path in entries()])
    found['damaged'] = [damaged(damage) for damage in [
        flip, flip, flip, lambda data: data[:-1], lambda data: data[:9], lambda data: b'',
        lambda data: data + b'0']]
    first, second = entries()
    first.write_bytes(second.read_bytes())
    found['swapped'] = run()
    first.chmod(0o666)
    found['writable by others'] = run()
    xr.initialize_cache('untouched', readonly=True)
    found['read only'] = [run(), os.path.exists('untouched')]
    xr.initialize_cache(os.path.join(os.devnull, 'cache'))
    found['impossible'] = run()

    xr.initialize_cache('capped')
    os.mkdir('capped')
    for name, age in [('0' * 32 + '.lazuli', 2), ('1' * 32 + '.lazuli', 1), ('notes.txt', 3)]:
        pathlib.Path('capped', name).write_bytes(bytes(600_000))
        os.utime(pathlib.Path('capped', name), (1000 - age, 1000 - age))
    run(range(4, 24))
    found['capped'] = [path.name for path in entries('capped') if path.stat().st_size == 600_000]

    before = entries('capped')
    torch_xla.set_custom_compile_options({'xla_dump_hlo_module_re': ' ' * 2**20})  # which it keeps
    found['too large'] = [run([2]), entries('capped') == before]
    torch_xla.set_custom_compile_options({})

    xr.initialize_cache('full')
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
    found['full'] = [run(), len(entries('full'))]
    print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return script_result(
        SCENARIOS,
        tmp_path_factory.mktemp("cache"),
        XLA_TIER="compiled",
        XLA_COMPILATION_CACHE_SIZE="1",
        XLA_PERSISTENT_CACHE_MB="1",
        PYTHONDONTWRITEBYTECODE="1",
    )


def test_entries_are_reused_and_private(found):
    assert (found["cold"], found["warm"], found["modes"]) == (2, 0, [0o600] * 2)


def test_a_damaged_entry_is_compiled_again_and_repaired(found):
    assert found["damaged"] == [[2, 0]] * 7


def test_an_entry_under_another_name_or_open_to_others_is_not_loaded(found):
    assert (found["swapped"], found["writable by others"]) == (1, 1)


def test_a_cache_that_cannot_be_written_costs_only_compilations(found):
    assert (found["read only"], found["impossible"], found["full"]) == ([2, False], 2, [2, 0])


def test_the_least_recently_used_entries_go_and_other_files_stay(found):
    assert found["capped"] == ["1" * 32 + ".lazuli", "notes.txt"]


def test_an_entry_that_is_too_large_pushes_no_others_out(found):
    assert found["too large"] == [1, True]


def test_a_second_process_compiles_nothing_and_gives_the_same_bits(tmp_path):
    source = """
        import json, torch, torch_xla
        import torch_xla.debug.metrics as met
        torch.manual_seed(0)
        x = torch.rand(4, 4).to('xla')
        while (met.counter_value('ExecuteComputation') or 0) < 3:
            for _ in range(8):
                x = torch.dropout(x @ x, 0.2, True).softmax(0) + torch.linalg.svdvals(x)[0] / 9
            torch_xla.sync()
        print(json.dumps([x.sum().item().hex(), met.counter_value('UncachedCompile')]))
    """
    cold, warm = (script_result(source, tmp_path) for _ in range(2))
    assert cold[1] > 0
    assert warm == [cold[0], None]
