"""Checks that two processes run, each under a torchrun agent of its own."""

import torch
import torch.distributed as dist
from torch import nn

import torch_xla.distributed.xla_backend  # noqa: F401
import torch_xla.runtime as xr
from tests.scale.support import draw, network, run_checks, same_weights, share_of_batches, train


def check_ddp():
    dist.init_process_group("xla", init_method="xla://")
    rank = dist.get_rank()
    assert (xr.host_index(), xr.local_ordinal(), xr.world_size()) == (rank, 0, 2)
    model = nn.parallel.DistributedDataParallel(network(rank).to("xla"))
    same_weights(train(model, share_of_batches(rank, 2)), train(network()))
    dist.destroy_process_group()


def check_trainer():
    from transformers import Trainer, TrainingArguments

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network()

        def forward(self, x, labels):
            logits = self.network(x)
            return {"loss": nn.functional.mse_loss(logits, labels), "logits": logits}

    def rows(x, y):
        return [{"x": x, "labels": y} for x, y in zip(x, y, strict=True)]

    x, y, held_out = draw(0, 8, 8), draw(1, 8, 4), (draw(2, 11, 8), draw(3, 11, 4))
    arguments = TrainingArguments(
        "trained",
        per_device_train_batch_size=4,
        per_device_eval_batch_size=2,
        num_train_epochs=3,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        disable_tqdm=True,
    )
    model = Model().to("xla")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    trainer = Trainer(model, arguments, train_dataset=rows(x, y), optimizers=(optimizer, None))
    trainer.train()
    want = train(network(), [(x, y)] * 3)
    same_weights(model, want)
    predictions = trainer.predict(rows(*held_out)).predictions
    torch.testing.assert_close(torch.tensor(predictions), want(held_out[0]))


if __name__ == "__main__":
    run_checks(globals(), xr.global_ordinal())
