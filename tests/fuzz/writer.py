"""Writes a random program, running it on the CPU as it goes to know what each tensor is like."""

import math
import random
from functools import cached_property

import torch

from tests.fuzz import phrases
from tests.fuzz.machine import is_trainable
from tests.fuzz.vetting import Draft

SHAPES = [(12,), (3, 4), (4, 6), (4, 4), (2, 3, 4), (1, 5), (5, 2), (2, 1, 3, 2), (2, 2, 4, 4), ()]
RARE_SHAPES = [(0, 3), (1,), (17, 33), (70, 48), (3, 19, 16), (2, 16, 6, 6), (4100,)]
DTYPES = [
    *["float32"] * 5,
    *["float64", "bfloat16", "float16", "complex64", "int64", "bool"] * 2,
    *["complex128", "int32", "int16", "int8", "uint8", "uint8"],
]


def _name(dtype):
    return str(dtype).removeprefix("torch.")


class Blanks:
    """What a phrase may ask for. The cached ones are the same wherever they stand in it."""

    def __init__(self, writer, name, spelling=None):
        self.writer, self.choose = writer, writer.choose
        self.x, self.tensor = spelling or name, writer.draft.tensors()[name]
        self.shape = tuple(self.tensor.shape)
        self.dim = self.choose.randrange(max(len(self.shape), 1))
        self.size = self.shape[self.dim] if self.shape else 1
        self.leading = ":, " * self.dim

    def __getitem__(self, blank):
        value = getattr(self, blank)
        return value() if callable(value) else value

    def _below(self, limit):
        """In a repeated step, it may move from one turn to the next."""
        start = self.choose.randrange(max(limit, 1))
        moves = self.writer.is_in_step and limit > 1 and self.choose.random() < 0.7
        return f"((i + {start}) % {limit})" if moves else start

    def _data(self, shape, dtype=None):
        return f"data({shape}, {dtype or _name(self.tensor.dtype)}, {self.seed()})"

    def seed(self):
        return self._below(100)

    def dtype(self):
        return self.choose.choice(self.writer.dtypes)

    def flag(self):
        return self.choose.random() < 0.5

    def small(self):
        return self.choose.randint(1, 3)

    def n(self):
        whole = f"({self._below(6)} - 2)" if self.writer.is_in_step else self.choose.randint(-2, 3)
        others = [f"({whole} * 1.0)", f"({whole} / 2)", f"({whole} > 0)", f"({whole} * 1j)"]
        return self.choose.choices([whole, *others], [12, 3, 2, 1, 0.3])[0]

    def other_dim(self):
        return -1 - self.choose.randrange(max(len(self.shape), 1))

    def order(self):
        return self.choose.sample(range(len(self.shape)), len(self.shape))

    def dims(self):
        return self.order()[: self.choose.randint(1, 2)]

    def position(self):
        return self._below(self.size)

    def window(self):
        length = self.choose.randint(min(1, self.size), self.size)
        return f"{self._below(self.size - length + 1)}, {length}"

    def slices(self):
        def one(size):
            start = self.choose.randrange(max(size, 1))
            stop = self.choose.choice(["", "", -1, self.choose.randint(start + 1, size + 1)])
            return f"{start or ''}:{stop}{self.choose.choice(['', '', ':2', ':3'])}"

        return ", ".join(one(size) if self.flag() else ":" for size in self.shape) or "..."

    def regrouped(self):
        count = math.prod(self.shape)
        return f"{self.choose.choice([n for n in range(1, 13) if count % n == 0])}, -1"

    def strided(self):
        """Ends no later than `x` does, as a kernel's result may have spare room."""
        x = self.tensor
        last = sum((size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True))
        shape, strides = (self.small(), self.small()), (self.choose.randint(0, 7), self.small())
        extent = sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        places = x.storage_offset() + last - extent + 1 if x.numel() else 0
        return f"{shape}, {strides}, {self._below(places) if places > 0 else -1}"

    def _same_shape(self, accepts):
        tensors = self.writer.draft.tensors()
        alike = [name for name, y in tensors.items() if y.shape == self.shape and accepts(y)]
        return self.choose.choice(alike)

    def constant(self):
        """The compiler knows its values, and so folds what is done with it."""
        zeros = f"{self.x}.new_zeros({self.x}.shape)"
        return self.choose.choice([zeros, f"{zeros}.logical_not().to({self.x}.dtype)"])

    def like(self):
        """Of the same shape and type."""
        name = self._same_shape(lambda y: y.dtype == self.tensor.dtype)
        fresh = [] if self.writer.keeps_sizes_open() else [self._data(self.shape)] * 2
        flipped = f"{name}.flip({self.dims()})"
        return self.choose.choice([name, name, flipped, flipped, self.constant(), *fresh])

    def y(self):
        """Of any type, and broadcasts to `x`."""
        shape = tuple(1 if self.writer.keeps_sizes_open() or self.flag() else n for n in self.shape)
        shape = shape[self.choose.randint(0, len(shape)) :]
        on_host = f"host((), {self.dtype()}, {self.seed()})"
        choices = [self.like(), self._same_shape(lambda y: True), self._data(shape, self.dtype())]
        return self.choose.choices([*choices, on_host], [4, 3, 3, 0.5])[0]

    def matrix(self):
        return self._data((*self.shape[-1:], self.choose.choice([1, 2, 3, 5, 32])))

    def mask(self):
        return f"({self._same_shape(lambda y: True)}.real > {self._below(3)} - 1)"

    def mask_along(self):
        return self._data((self.size,), "bool")

    def index_like(self):
        return f"({self.like()}.real.long() % {max(self.size, 1)})"

    @cached_property
    def indices(self):
        return f"ints([{', '.join(str(self.position()) for _ in range(self.small()))}])"

    @cached_property
    def distinct(self):
        return f"ints({self.choose.sample(range(self.size), min(self.small(), self.size))})"

    def zeros(self):
        return "ints([0, -1])"

    def bad(self):
        return f"ints([{self.size + self.choose.choice([0, 1, 200])}])"


class Writer:
    def __init__(self, seed):
        self.choose, self.draft = random.Random(seed), Draft()
        self.count, self.is_in_step = 0, False
        # Programs differ in what they favour, so that rare things meet each other too.
        self.dtypes = self.choose.choices(DTYPES, k=self.choose.choice([1, 2, 4]))
        self.is_bounded = self.choose.random() < 0.3
        usual = {
            self.create: 1.5,
            self.view: 6,
            self.compute: 9,
            self.select: 3 if self.is_bounded else 0.3,
            self.write: 6,
            self.rebind: 0.3,
            self.approximate: 1.5,
            self.differentiate: 2,
            self.forget: 1.5,
            self.cut: 0.7,
            self.fail: 0.4,
            self.repeat: 0.3,
        }
        self.weights = {key: each * self.choose.choice([0.2, 1, 2]) for key, each in usual.items()}

    def keeps_sizes_open(self):
        """Meeting a tensor of plain sizes would settle a bounded one."""
        return self.draft.has_bounded_sizes and self.choose.random() < 0.9

    def pick(self, accepts=lambda x: True):
        """Recent tensors are the likeliest."""
        names = [name for name, x in self.draft.tensors().items() if accepts(x)]
        return names and names[-1 - int(self.choose.expovariate(0.3)) % len(names)]

    def fill(self, choices, spelling="{}"):
        name = self.pick()
        return self.choose.choice(choices).format_map(Blanks(self, name, spelling.format(name)))

    def offer(self, statement):
        if not statement.startswith("with") and self.choose.random() < 0.01:
            statement = f"with eager(True): {statement}"
        return self.draft.offer(statement, may_raise=self.choose.random() < 0.1)

    def assign(self, expression, context=""):
        self.count += 1
        return self.offer(f"{context}v{self.count} = {expression}")

    def create(self):
        shape = self.choose.choice(RARE_SHAPES if self.choose.random() < 0.12 else SHAPES)
        dtype = self.choose.choice(self.dtypes)
        data = f"data({shape}, {dtype}, {self.choose.randrange(100)})"
        if self.choose.random() < 0.1:
            data = f"torch.zeros({shape}, dtype={dtype}, device=device)"
        kind = getattr(torch, dtype)
        if (kind.is_floating_point or kind.is_complex) and self.choose.random() < 0.6:
            self.assign(f"{data}.requires_grad_()")
            data = f"v{self.count}.clone()"
        return self.assign(data)

    def view(self):
        return self.assign(self.fill(phrases.VIEWS))

    def compute(self):
        families = [phrases.POINTWISE, phrases.REDUCTIONS, phrases.PRODUCTS, phrases.MOVES]
        return self.assign(self.fill(self.choose.choices(families, [4, 2, 1, 3])[0]))

    def select(self):
        context = "with bounded_shapes(): " if self.is_bounded else ""
        return self.assign(self.fill(phrases.SELECTIONS), context)

    def write(self):
        contexts = ["", "with torch.no_grad(): ", "with bounded_shapes(): "]
        context = self.choose.choices(contexts, [8, 1, 2 * self.is_bounded])[0]
        return self.offer(context + self.fill(phrases.WRITES))

    def rebind(self):
        name = self.pick()
        is_view = self.draft.tensors()[name]._is_view()
        choices = phrases.RESHAPINGS + ([] if is_view else phrases.REBINDINGS)
        return self.offer(self.choose.choice(choices).format_map(Blanks(self, name)))

    def approximate(self):
        blanks = Blanks(self, self.pick())
        function = self.choose.choice(phrases.ROUGH).format_map(blanks)
        if self.choose.random() < 0.5:
            return self.assign(f"rounded(lambda x: 3 * ({function}), {blanks.x})")
        return self.offer(f"near(lambda x: {function}, {blanks.x})")

    def differentiate(self):
        x = self.pick(lambda x: x.requires_grad and not is_trainable(x))
        leaf = self.pick(is_trainable)
        if not x or not leaf:
            return False
        if self.choose.random() < 0.3:
            return self.offer(f"backward({x})")
        options = ", create_graph=True" if self.choose.random() < 0.2 else ""
        return self.assign(f"gradients({x}, {leaf}{options})")

    def forget(self):
        names = list(self.draft.tensors())
        return len(names) > 2 and self.offer(f"del {self.choose.choice(names)}")

    def _sync(self):
        ballast = "ballast(); " if self.choose.random() < 0.6 else ""
        return ballast + self.choose.choice(["sync()", "sync()", "sync(wait=True)"])

    def cut(self):
        return self.offer(self._sync() if self.choose.random() < 0.6 else self.fill(phrases.READS))

    def fail(self):
        """The later writes go through `.data`, as autograd's records of them are not undone."""
        later = [
            self._sync() if self.choose.random() < 0.25 else self.fill(phrases.WRITES, "{}.data")
            for _ in range(self.choose.randrange(4))
        ]
        ballast = ["ballast()"] * self.choose.randrange(2)
        statements = "; ".join([*ballast, self.fill(phrases.FAILURES), *later])
        return self.draft.offer(f"with recovery(): {statements}")

    def repeat(self):
        """The same ops several times over, with offsets and numbers that follow `i`."""
        if self.is_in_step:
            return False
        self.draft.offer("sync(); i = 0")
        start, self.is_in_step = len(self.draft.program), True
        self.extend(self.choose.randint(3, 10))
        self.draft.offer(self._sync())
        step, self.is_in_step = self.draft.program[start:], False
        for turn in range(1, self.choose.randint(3, 6)):
            for statement in [f"i = {turn}", *step]:
                self.draft.offer(statement)
        return True

    def extend(self, length):
        for action in self.choose.choices(list(self.weights), self.weights.values(), k=length):
            any(action() for _ in range(4))  # most phrases suit only some tensors


def generate(seed):
    writer = Writer(seed)
    while not writer.draft.tensors():
        writer.create()
    writer.extend(writer.choose.randint(10, 50))
    return writer.draft.program
