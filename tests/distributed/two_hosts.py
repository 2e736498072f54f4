"""Checks that two processes run, each under a torchrun agent of its own."""

import torch
import torch.distributed as dist
from torch import nn

import torch_xla.core.xla_model as xm
import torch_xla.experimental.pjrt_backend  # noqa: F401
import torch_xla.runtime as xr
from tests.distributed.support import (
    clipped_step,
    draw,
    network,
    run_checks,
    same_weights,
    share_of_batches,
    train,
)


def check_ddp():
    dist.init_process_group("xla", init_method="pjrt://")
    rank = dist.get_rank()
    assert (xr.host_index(), xr.local_ordinal(), xr.world_size()) == (rank, 0, 2)
    assert xr.get_master_ip() == "127.0.0.1"
    model = nn.parallel.DistributedDataParallel(network(rank).to("xla"))
    same_weights(train(model, share_of_batches(rank, 2)), train(network()))
    dist.destroy_process_group()


class Model(nn.Module):
    def __init__(self, seed=0):
        super().__init__()
        self.network = network(seed)

    def forward(self, x, labels):
        logits = self.network(x)
        return {"loss": nn.functional.mse_loss(logits, labels), "logits": logits}


DATA = draw(0, 8, 8), draw(1, 8, 4)


def rows(x, y):
    return [{"x": x, "labels": y} for x, y in zip(x, y, strict=True)]


def trained_by_trainer(model, **options):
    from transformers import Trainer, TrainingArguments

    arguments = TrainingArguments(
        "trained",
        per_device_train_batch_size=4,
        per_device_eval_batch_size=2,
        num_train_epochs=3,
        lr_scheduler_type="constant",
        disable_tqdm=True,
        **options,
    )
    sgd = torch.optim.SGD, {"lr": 0.1, "momentum": 0.9}
    trainer = Trainer(model, arguments, train_dataset=rows(*DATA), optimizer_cls_and_kwargs=sgd)
    trainer.train()
    return trainer


def check_trainer():
    trainer = trained_by_trainer(Model(xr.global_ordinal()), max_grad_norm=0)
    want = train(network(), [DATA] * 3)
    same_weights(trainer.model, want)
    held_out = draw(2, 11, 8), draw(3, 11, 4)
    predictions = trainer.predict(rows(*held_out)).predictions
    torch.testing.assert_close(torch.tensor(predictions), want(held_out[0]))


def check_trainer_with_fsdp():
    trained_by_trainer(Model(), max_grad_norm=0.1, fsdp=True, fsdp_config={"xla": True})
    xm.rendezvous("saved")
    want = Model()
    train(want.network, [DATA] * 3, step=clipped_step(want, 0.1))
    saved = torch.load("trained/checkpoint-3/pytorch_model.bin")
    torch.testing.assert_close(saved, want.state_dict())


def check_trainer_on_the_cpu_uses_gloo():
    trainer = trained_by_trainer(Model(), max_grad_norm=0, use_cpu=True)
    assert dist.get_backend() == "gloo"
    want = train(network(), [DATA] * 3)
    torch.testing.assert_close(list(trainer.model.parameters()), list(want.parameters()))
    dist.destroy_process_group()


if __name__ == "__main__":
    run_checks(globals(), xr.global_ordinal())
