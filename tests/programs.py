"""Random programs of views, writes, cuts, reads and gradients, which any device can run.

All values are small whole numbers, so every device has to give exactly the same results.
A program is a list of (action, seed) pairs; any sublist of it is a program too.
"""

import math
import random

import torch

import torch_xla

SHAPES = [(12,), (3, 4), (4, 6), (2, 3, 4), (1, 5), (2, 1, 3, 2), ()]


def _numbers(choose, shape, dtype):
    values = [choose.randint(-3, 3) for _ in range(math.prod(shape))]
    return torch.tensor(values).reshape(shape).to(dtype)


def _slice(choose, x):
    starts = [choose.randrange(size) for size in x.shape]
    return x[
        tuple(
            slice(s, choose.randint(s + 1, n), choose.choice([1, 1, 2, 3]))
            for s, n in zip(starts, x.shape, strict=True)
        )
    ]


def _select(choose, x):
    dim = choose.randrange(x.dim())
    return x.select(dim, choose.randrange(x.shape[dim]))


def _regroup(choose, x):
    rows = choose.choice([n for n in range(1, x.numel() + 1) if x.numel() % n == 0])
    return x.reshape(rows, -1)


def _as_strided(choose, x):
    """Within the storage, and with no element twice."""
    room = x.untyped_storage().nbytes() // x.element_size()
    columns, step = choose.randint(1, 3), choose.randint(1, 2)
    strides = (columns * step + choose.randint(0, 2), step)
    rows = choose.randint(1, 3)
    extent = (rows - 1) * strides[0] + (columns - 1) * step + 1
    return x.as_strided((rows, columns), strides, choose.randint(0, room - extent))


VIEWS = [
    _slice,
    _slice,
    _select,
    _regroup,
    _as_strided,
    lambda choose, x: x.permute(choose.sample(range(x.dim()), x.dim())),
    lambda choose, x: x.unsqueeze(choose.randint(0, x.dim())),
    lambda choose, x: x.squeeze(),
    lambda choose, x: x.diagonal(choose.randint(-1, 1), -2, -1),
    lambda choose, x: x.unfold(0, 2, 2),
    lambda choose, x: x.narrow(-1, 1, x.shape[-1] - 1),
    lambda choose, x: x.detach(),
]

COMPUTATIONS = [
    lambda x, y: x + y,
    lambda x, y: x * y.clamp(-1, 1),
    lambda x, y: torch.where(x > y, x, -y),
    lambda x, y: x.clone(),
    lambda x, y: x.expand(2, *x.shape).sum(0) - y,
    lambda x, y: x.flip(-1),
    lambda x, y: torch.cat([x, y], -1),
    lambda x, y: x.cumsum(0).clamp(-9, 9),
    lambda x, y: x.unfold(-1, 2, 1).sum(-1),
    lambda x, y: (x.transpose(-2, -1) @ y).clamp(-9, 9),
    lambda x, y: x[torch.tensor([0, -1, 0])],
]

WRITES = [
    lambda x, y: x.add_(y),
    lambda x, y: x.copy_(y),
    lambda x, y: x.mul_(-1),
    lambda x, y: x.zero_(),
    lambda x, y: x.fill_(2),
    lambda x, y: x.clamp_(-2, 2),
    lambda x, y: x.masked_fill_(y > 0, 1),
    lambda x, y: x.index_add_(0, torch.tensor([0]).to(x.device), y[:1]),
    lambda x, y: torch.neg(y.detach(), out=x),
]


class Machine:
    def __init__(self, device, dtype):
        self.device, self.dtype = device, dtype
        self.leaves, self.tensors, self.seen = [], [], []

    def pick(self, choose):
        return self.tensors[-1 - min(int(choose.expovariate(0.4)), len(self.tensors) - 1)]

    def partner(self, choose, x):
        """Of the same shape, and in another storage."""
        alike = [y for y in self.tensors if y.shape == x.shape]
        if choose.random() < 0.5:
            return choose.choice(alike) * 1
        return _numbers(choose, x.shape, self.dtype).to(self.device)

    def create(self, choose):
        leaf = _numbers(choose, choose.choice(SHAPES), self.dtype).to(self.device)
        if leaf.is_floating_point() and choose.random() < 0.7:
            self.leaves.append(leaf.requires_grad_())
        self.tensors.append(leaf * 1)

    def view(self, choose):
        self.tensors.append(choose.choice(VIEWS)(choose, self.pick(choose)))

    def compute(self, choose):
        x = self.pick(choose)
        self.tensors.append(choose.choice(COMPUTATIONS)(x, self.partner(choose, x)))

    def write(self, choose):
        x = self.pick(choose)
        choose.choice(WRITES)(x, self.partner(choose, x))

    def forget(self, choose):
        if len(self.tensors) > 1:
            del self.tensors[choose.randrange(len(self.tensors))]

    def sync(self, choose):
        if self.device != "cpu":
            torch_xla.sync(wait=choose.random() < 0.5)

    def read(self, choose):
        self.seen.append(self.pick(choose).tolist())

    def differentiate(self, choose):
        x = self.pick(choose)
        weights = _numbers(choose, x.shape, self.dtype).to(self.device)
        self.tensors += torch.autograd.grad(
            x, self.leaves, weights, retain_graph=True, materialize_grads=True
        )


ACTIONS = {
    "create": 1,
    "view": 8,
    "compute": 4,
    "write": 7,
    "forget": 1,
    "sync": 0.5,
    "read": 0.5,
    "differentiate": 2,
}


def generate(seed, length=40):
    choose = random.Random(seed)
    names = ["create", *choose.choices(list(ACTIONS), list(ACTIONS.values()), k=length)]
    return [(name, choose.getrandbits(32)) for name in names]


def observe(program, device, dtype=torch.float32):
    """All that the program can see: its reads, its errors, and its tensors at the end."""
    machine = Machine(device, dtype)
    for name, seed in program:
        try:
            getattr(machine, name)(random.Random(seed))
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            machine.seen.append(type(error).__name__)
    return machine.seen + [(x.tolist(), x.requires_grad) for x in machine.tensors]


def differs(program, dtype=torch.float32):
    return observe(program, "xla", dtype) != observe(program, "cpu", dtype)


def shrink(program, dtype=torch.float32):
    """A program that still differs, and from which no single action can be dropped."""
    for position in reversed(range(1, len(program))):
        shorter = program[:position] + program[position + 1 :]
        if differs(shorter, dtype):
            program = shorter
    return program
