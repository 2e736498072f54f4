"""What happens when a worker, or a process that is saving, dies."""

import signal

import pytest
import torch

from tests.support import run_script, script_result
from torch_xla.experimental.distributed_checkpoint import CheckpointManager


def test_a_launch_ends_with_the_first_failure_and_leaves_no_process(tmp_path):
    reports = script_result(
        """
        import json, multiprocessing, os, signal, time, traceback
        import torch, torch_xla, torch_xla.core.xla_model as xm

        def main(rank, fault):
            total = lambda: xm.all_reduce("sum", torch.ones(2, device="xla")).cpu()
            total()
            if rank == 1:
                return fault()
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            total()

        def divide():
            1 / 0

        def stall():
            time.sleep(600)

        reports = []
        for fault in (divide, lambda: os.kill(os.getpid(), 9), lambda: None, stall):
            os.environ["XLA_COLLECTIVE_TIMEOUT"] = "10" if fault is stall else "600"
            try:
                torch_xla.launch(main, (fault,), start_method="fork")
            except Exception as error:
                reports.append([type(error).__name__, "".join(traceback.format_exception(error))])
            assert not multiprocessing.active_children()
        print(json.dumps(reports))
        """,
        tmp_path,
        CPU_NUM_DEVICES="2",
    )
    (kind, raised), (_, killed), (_, returned), (_, stalled) = reports
    assert kind == "ZeroDivisionError" and "rank 1" in raised and "in divide" in raised
    assert "rank 1 was killed by signal 9" in killed
    assert "waited in vain in all_reduce" in returned and "waited in vain in all_reduce" in stalled


def test_the_last_checkpoint_survives_a_kill_at_any_point_of_a_save(tmp_path):
    """One child dies before its first change to the disk, the next before its second, and so on."""
    kills = script_result(
        """
        import itertools, os, shutil, sys
        import torch
        from torch_xla.experimental.distributed_checkpoint import CheckpointManager

        manager = CheckpointManager("saved", save_interval=1, max_to_keep=1)
        changes = {"open", "os.rename", "os.remove", "os.rmdir", "os.mkdir"}

        def save_and_die(step, at):
            count = itertools.count()
            sys.addaudithook(lambda kind, _: kind in changes and next(count) == at and os._exit(9))
            manager.save(step, {"x": torch.full((3,), 2.0)})
            os._exit(0)

        kills = 0
        for step in (1, 2):
            for at in itertools.count():
                manager.save(1, {"x": torch.ones(3)})
                assert manager.all_steps() == [1]
                if os.fork() == 0:
                    save_and_die(step, at)
                if (status := os.waitstatus_to_exitcode(os.wait()[1])) == 0:
                    break
                assert status == 9
                kills += 1
                state = {"x": torch.zeros(3)}
                manager.restore(max(manager.all_steps()), state)
                assert state["x"].tolist() in ([1.0] * 3, [2.0] * 3)
        print(kills)
        """,
        tmp_path,
    )
    assert kills > 10


def test_sigterm_takes_effect_after_one_more_checkpoint(tmp_path):
    done = run_script(
        """
        import signal, torch
        from torch_xla.experimental.distributed_checkpoint import CheckpointManager

        manager = CheckpointManager("saved", save_interval=100)
        for step in range(1, 10):
            if step == 4:
                signal.raise_signal(signal.SIGTERM)
            manager.save_async(step, {"step": torch.tensor(step)})
        """,
        tmp_path,
        succeeds=False,
    )
    assert done.returncode == -signal.SIGTERM
    assert CheckpointManager(tmp_path / "saved", 1, chkpt_on_preemption=False).all_steps() == [4]


def test_a_failed_save_is_an_exception_and_no_checkpoint(tmp_path):
    manager = CheckpointManager(tmp_path, save_interval=2, chkpt_on_preemption=False)
    assert not manager.save(1, {"x": torch.ones(2)})
    assert manager.save_async(2, {"unpicklable": lambda: None})
    with pytest.raises(Exception, match="local"):
        manager.join()
    assert manager.all_steps() == []
    with pytest.raises(ValueError, match="not 2"):
        manager.restore(2, {})
