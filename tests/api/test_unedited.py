"""`python -m torch_xla run`, on scripts that know nothing of the device."""

import json
import signal
import textwrap

import pytest

from tests.support import run_script

RUN = "-m", "torch_xla", "run"
# The script's results, and whether the device has multiplied for it.
ENDING = """
import json, sys
counters = sys.modules["torch_xla"]._XLAC._counters() if "torch_xla" in sys.modules else {}
print(json.dumps([results, any(name in counters for name in ("xla::mm", "xla::addmm"))]))
"""


def gives_the_cpus_results(source, folder, tolerance=1e-3):
    source = textwrap.dedent(source) + ENDING
    want, got = (
        json.loads(run_script(source, folder, through=through, **variables).stdout.splitlines()[-1])
        for through, variables in (((), {"USE_TORCH_XLA": "0"}), (RUN, {}))
    )
    assert got[0] == pytest.approx(want[0], rel=tolerance, abs=1e-5)
    assert got[1] and not want[1]


@pytest.mark.cpu_plugin
def test_a_script_for_the_cpu_with_workers_dropout_and_numpy(tmp_path):
    source = """
        import numpy, torch
        from torch import nn
        from torch.utils.data import DataLoader, TensorDataset

        torch.manual_seed(0)
        x = torch.randn(64, 8)
        labels = torch.from_numpy((x.numpy().sum(1) > 0).astype(numpy.int64))
        model = nn.Sequential(nn.BatchNorm1d(8), nn.Linear(8, 16), nn.Dropout(), nn.Linear(16, 2))
        optimizer = torch.optim.Adam(model.parameters(), 0.01)
        data = TensorDataset(x * torch.rand(8), labels)
        results, total = [], torch.from_numpy(numpy.zeros(1))
        for workers in (0, 2):
            for batch, truth in DataLoader(data, 16, shuffle=True, num_workers=workers):
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(model(batch), truth)
                loss.backward()
                optimizer.step()
                total += loss.detach()
                results.append(loss.item())
        x = torch.from_numpy(x.numpy().copy()).requires_grad_()
        model(x).square().sum().backward()
        scores = model.eval()(x).detach().numpy()
        scores[scores < 0] = 0
        results += [total.item(), float(scores.sum()), x.grad.norm().item()]
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "saved.pt")
    """
    gives_the_cpus_results(source, tmp_path)
    check = """
        import sys, torch
        assert torch.load("saved.pt")["model"]["0.weight"].is_cpu and "torch_xla" not in sys.modules
    """
    run_script(check, tmp_path)


@pytest.mark.cpu_plugin
def test_a_script_of_plain_tensors_whose_arrays_share_memory(tmp_path):
    source = """
        import torch
        torch.manual_seed(1)
        x, weight = torch.randn(20, 3), torch.randn(3, 2, requires_grad=True)
        for _ in range(5):
            (x @ weight).square().mean().backward()
            with torch.no_grad():
                weight -= 0.1 * weight.grad
                weight.grad = None
        grid = torch.zeros(2, 3)
        grid[1].numpy()[:] = 4
        array = grid.numpy()
        grid += 1
        results = [*weight.flatten().tolist(), *array.ravel().tolist(), grid.sum().item()]
        results += torch.jit.trace(lambda x: x + torch.ones(3), x[0])(x[1]).tolist()
    """
    gives_the_cpus_results(source, tmp_path)


def test_a_write_to_a_weight_through_numpy_is_refused_and_not_lost(tmp_path):
    source = """
        import pytest, torch
        layer = torch.nn.Linear(2, 2)
        layer(torch.ones(2))
        with pytest.raises(ValueError, match="read-only"):
            layer.weight.detach().numpy()[0] = 1
    """
    run_script(source, tmp_path, through=RUN)


@pytest.mark.cpu_plugin
def test_an_image_classifier_for_cuda_with_mixed_precision(tmp_path):
    source = """
        import torch
        from torch import nn
        from torch.utils.data import DataLoader, TensorDataset

        torch.manual_seed(0)
        torch.backends.cudnn.benchmark = True
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        data = TensorDataset(torch.randn(48, 3, 8, 8), torch.randint(4, (48,)))
        loader = DataLoader(data, 16, shuffle=True, num_workers=2, pin_memory=True)
        layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4)
        model = nn.Sequential(*layers).to(device, memory_format=torch.channels_last)
        optimizer, on_gpu = torch.optim.SGD(model.parameters(), 0.01, 0.9), device.type == "cuda"
        scaler, results = torch.amp.GradScaler("cuda", 1024.0, enabled=on_gpu), []
        for images, labels in loader:
            with torch.autocast(device.type, torch.float16, enabled=on_gpu):
                scores = model(images.to(device, non_blocking=True))
                loss = nn.functional.cross_entropy(scores, labels.to(device))
            assert scores.is_cuda == on_gpu == (scores.dtype == torch.float16)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            results.append(loss.item())
        torch.save(model.state_dict(), "model.pt")
        model.load_state_dict(torch.load("model.pt", map_location=device))
    """
    gives_the_cpus_results(source, tmp_path, tolerance=1e-2)


@pytest.mark.cpu_plugin
def test_a_fine_tune_by_trainer_and_a_chat_for_cuda(tmp_path):
    source = """
        import torch, transformers as hf

        torch.manual_seed(0)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        config = hf.GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2, eos_token_id=0)
        hf.GPT2LMHeadModel(config).save_pretrained("model")
        model = hf.AutoModelForCausalLM.from_pretrained("model", device_map=device)
        rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(50, (24, 6)).tolist()]
        options = hf.TrainingArguments("out", max_steps=3, save_strategy="no", report_to=[])
        results = [hf.Trainer(model, options, train_dataset=rows).train().training_loss]
        prompt = torch.tensor([[3, 4]], device=device)
        results += model.eval().generate(prompt, do_sample=True, max_new_tokens=6)[0].tolist()
    """
    gives_the_cpus_results(source, tmp_path)


def test_the_rest_of_what_scripts_ask_of_cuda(tmp_path):
    source = """
        import torch
        torch.cuda.set_device(0)
        torch.cuda.manual_seed_all(0)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        x = torch.randn(4, device="cuda:0", generator=torch.Generator("cuda").manual_seed(1))
        layer = torch.nn.Linear(4, 4).cuda()
        with torch.cuda.stream(torch.cuda.Stream()), torch.cuda.amp.autocast():
            y = torch.compile(lambda x: layer(x) + torch.ones(4, device="cuda").half())(x)
        end.record()
        torch.cuda.synchronize()
        assert y.is_xla and y.dtype == torch.float16 and start.elapsed_time(end) > 0
        assert torch.cuda.device_count() == 1 and torch.cuda.get_device_name(0)
        assert torch.cuda.max_memory_allocated() > 0 and torch.ones(1).pin_memory().to(0).is_xla
        with torch.device("cuda"):
            assert torch.ones(1).is_xla
        assert torch.ones(1).is_cpu
    """
    run_script(source, tmp_path, through=RUN)


def test_the_script_has_its_own_name_arguments_folder_and_status(tmp_path):
    (tmp_path / "beside.py").write_text("")
    source = """
        import sys, beside
        print(__name__, sys.argv[1:])
        sys.exit(3)
    """
    done = run_script(source, tmp_path, through=RUN, arguments=["--report", "-m"], succeeds=False)
    assert (done.returncode, done.stdout, done.stderr) == (3, "__main__ ['--report', '-m']\n", "")


def test_a_traceback_shows_only_the_script(tmp_path):
    done = run_script("1 / 0", tmp_path, through=RUN, succeeds=False)
    assert done.returncode == 1 and done.stderr.count("File ") == 1


@pytest.mark.parametrize("options", [(), ("--compare",)])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_as_it_would_the_script(tmp_path, number, options):
    source = f"import signal; signal.raise_signal({number})"
    done = run_script(source, tmp_path, through=RUN + options, succeeds=False)
    assert done.returncode == -number


def test_both_devices_are_set_side_by_side(tmp_path):
    source = "import torch; print(torch.ones(2).cuda().device.type)"
    done = run_script(source, tmp_path, through=(*RUN, "--compare", "--report", "a page.html"))
    assert done.stdout.split() == ["cpu", "xla"] and (tmp_path / "a page.html").exists()
    assert "the CPU's speed" in done.stderr and done.stderr.count("Where the time went") == 1
