"""What programs are made of. `writer.Blanks` fills in the braces, to suit the tensor `x`.

`median` gets a clone, as the CPU's kernel reads past the end of an expanded tensor.
"""


def _each(phrase, words):
    return [phrase.replace("@", word) for word in words.split()]


def _lines(text):
    return [line.strip() for line in text.strip().splitlines()]


VIEWS = ["{x}[{slices}]"] * 4 + _lines("""
    {x}.select({dim}, {position})
    {x}.select({dim}, {position})
    {x}.narrow({dim}, {window})
    {x}.narrow({dim}, {window})
    {x}.reshape({regrouped})
    {x}.view({regrouped})
    {x}.flatten()
    {x}.as_strided({strided})
    {x}.permute({order})
    {x}.transpose({dim}, {other_dim})
    {x}.movedim({dim}, 0)
    {x}.unsqueeze({dim})
    {x}.squeeze()
    {x}.diagonal({small} - 2, {dim}, {other_dim})
    {x}.unfold({dim}, {small}, {small})
    {x}.expand(2, *{x}.shape)
    {x}.split({small}, {dim})[-1]
    {x}.unbind({dim})[{position}]
    {x}.detach()
    {x}.data
    {x}.conj()
    {x}.real
    {x}.imag
    {x}.conj().imag
    torch.view_as_real({x})
    torch.view_as_complex({x})
""")

POINTWISE = [
    *_each("{x} @ {y}", "+ + - * * & | ^ < >= == !="),
    *_each("{x} @ {n}", "+ - * > == <= // %"),
    *_each("{n} @ {x}", "- *"),
    *_each("torch.@({x}, {y})", "maximum minimum fmax fmod remainder logical_and logical_xor gcd"),
    *_each("{x}.@()", "neg abs sign relu square floor ceil round trunc frac logical_not"),
    *_each("{x}.@()", "bitwise_not isfinite conj_physical clone contiguous nan_to_num"),
    *["{x}.to({dtype})"] * 4,
    *_lines("""
        torch.add({x}, {y}, alpha={n})
        torch.div({x}, {y}, rounding_mode='floor')
        torch.div({x}, {y}, rounding_mode='trunc')
        torch.where({mask}, {x}, {y})
        torch.where({mask}, {x}, {n})
        torch.addcmul({x}, {y}, {y}, value={n})
        torch.complex({x}, {like})
        torch.full_like({x}, {small})
        {constant}
        -{constant}
        {x} / 2
        {x} ** 3
        {x} << {small}
        {x} >> {small}
        {x}.clamp(-2, {n})
        {x}.clamp(min={y})
        {x}.masked_fill({mask}, {n})
        F.hardtanh({x}, -2, 2)
        F.leaky_relu({x}, 2.0)
        F.threshold({x}, 1, {n})
        copy.deepcopy({x}.detach())
        {x}.cpu().to(device, copy=True)
    """),
]

REDUCTIONS = [
    *_each("{x}.@({dims}, keepdim={flag})", "sum sum amax amin any all nansum"),
    *_each("{x}.@()", "sum max min any argmax count_nonzero trace"),
    *_each("{x}.@({dim})", "argmax argmin cumsum cumsum cumprod prod"),
    *_each("{x}.@({dim})[{flag}]", "max min cummax cummin"),
    *_lines("""
        {x}.sum({dim}, dtype={dtype})
        {x}.detach().aminmax(dim={dim})[{flag}]
        {x}.sort(dim={dim}, descending={flag}, stable=True)[{flag}]
        {x}.detach().topk({small}, {dim}, largest={flag}).values
        {x}.detach().clone().median({dim}).values
        {x}.detach().kthvalue({small}, {dim}).values
        torch.searchsorted({x}.detach().flatten().sort().values, {like}.detach(), right={flag})
        F.max_pool1d({x}.float(), 2, {small})
        F.max_pool2d({x}, 2, {small}, padding=1)
    """),
]

PRODUCTS = _lines("""
    {x} @ {matrix}
    {x} @ {matrix}
    {x}.mT @ {like}
    {x} @ {like}.mT
    F.linear({x}, {matrix}.t())
    torch.addmm({x}, {x}, {x}.t() @ {like}, beta={n}, alpha={small})
    torch.einsum('...i,...i->...', {x}, {like})
    torch.outer({x}.flatten()[:5], {like}.flatten()[-3:])
    torch.dot({x}.flatten(), {like}.flatten())
""")

MOVES = _lines("""
    torch.cat([{x}, {like}], {dim})
    torch.cat([{x}, {y}, {x}], {dim})
    torch.stack([{x}, {like}], {dim})
    {x}.flip({dims})
    {x}.roll({position}, {dim})
    {x}.repeat_interleave(2, {dim})
    {x}.tile(2)
    {x}.tril({small} - 2)
    {x}.triu({small} - 2)
    {x}.diag_embed()
    {x}.diff(dim={dim})
    F.pad({x}, ({small} - 2, {small}), value={small})
    F.pad({x}, (1, {small}), mode='reflect')
    F.pad({x}, ({small}, 1), mode='replicate')
    {x}[{leading}{indices}]
    {x}[{leading}{indices} - {size}]
    {x}[{leading}{indices}.cpu()]
    {x}[{leading}{indices}[:, None], ..., {zeros}]
    {x}.index_select({dim}, {indices})
    {x}.gather({dim}, {index_like})
    {x}.take({indices})
    {x}.index_add({dim}, {indices}, {like}.index_select({dim}, {indices}))
    {x}.index_fill({dim}, {indices}, {n})
    {x}.scatter({dim}, {index_like}, {n})
    {x}.scatter_add({dim}, {index_like}, {like})
    {x}.detach().scatter_reduce({dim}, {index_like}, {like}.detach(), 'amax', include_self={flag})
    {x}.select_scatter({like}.select({dim}, 0), {dim}, {position})
    {x}.masked_scatter({mask}, {like})
    F.embedding({index_like} * 0 + {indices}[0], {x}.movedim({dim}, 0))
    F.one_hot({indices}, {size})
    torch.arange({x}.shape[{dim}], device=device) * {n}
""")

# The size of the result depends on the values.
SELECTIONS = _lines("""
    {x}[{mask}]
    {x}[{leading}{mask_along}]
    {x}[{leading}{mask_along}]
    {x}[{leading}{mask_along}]
    {x}.masked_select({mask})
    {x}.nonzero()
    torch.where({mask})[-1]
    {x}.detach().unique()
    {x}.detach().unique(return_inverse=True, return_counts=True)[1 + {flag}]
    {x}.detach().unique_consecutive(return_counts=True)[{flag}]
""")

WRITES = [
    *_each("{x}.@({y})", "add_ add_ sub_ mul_ copy_ copy_ copy_ clamp_min_ lt_ bitwise_xor_"),
    *_each("{x}.@({n})", "add_ mul_ fill_ fill_ clamp_max_"),
    *_each("{x}.@()", "zero_ neg_ abs_ relu_ tril_ logical_not_"),
    *_lines("""
        {x}.narrow({dim}, {window}).add_({n})
        {x}.select({dim}, {position}).copy_({like}.select({dim}, {position}))
        {x}.select({dim}, {position}).sub_({x}.select({dim}, {position}))
        {x}[{slices}] = {n}
        {x}.copy_(host({shape}, {dtype}, {seed}))
        {x}.masked_fill_({mask}, {n})
        {x}.addcmul_({like}, {like}, value={n})
        {x}.cumsum_({dim})
        {x}.index_add_({dim}, {indices}, {like}.index_select({dim}, {indices}))
        {x}.index_copy_({dim}, {distinct}, {like}.index_select({dim}, {distinct}))
        {x}.index_fill_({dim}, {indices}, {n})
        {x}.scatter_add_({dim}, {index_like}, {like})
        {x}[{leading}{indices}] = {n}
        {x}[{leading}{distinct}] += {like}[{leading}{distinct}]
        {x}[{mask}] = {n}
        {x}.movedim({dim}, 0).index_put_([{indices}], {like}.select({dim}, 0), accumulate=True)
        torch.add({like}.detach(), {y}.detach(), out={x})
        torch.sum(torch.stack([{like}, {like}]).detach(), 0, out={x})
        torch._foreach_add_([{x}], [{like}], alpha={n})
        torch._foreach_mul_([{x}], {n})
    """),
]

# These change a tensor itself, which no failure undoes.
RESHAPINGS = _lines("""
    {x}.transpose_({dim}, {other_dim})
    {x}.unsqueeze_({dim})
""")
# Not for views: autograd would go on to apply their new strides to their old base.
REBINDINGS = _lines("""
    {x}.data = {like}.detach()
    {x}.set_({like}.detach())
""")

READS = _lines("""
    read({x})
    read({x}.flatten()[-1].item())
    read(bool({x}.any()))
    read(len({x}))
    read(torch.equal({x}, {like}))
""")

# Functions of `x` that round.
ROUGH = [
    *_each("x.@()", "exp sin cos tanh sigmoid erf atan expm1 abs mean norm"),
    *_each("(x.abs() + 1).@()", "log sqrt rsqrt reciprocal log1p lgamma"),
    *_each("F.@(x)", "gelu silu softplus elu logsigmoid mish"),
    *_each("x.@({dim})", "softmax log_softmax logsumexp logcumsumexp mean var std"),
    *_lines("""
        x / 3
        x * 0.3 + {n}
        x / (x.flip({dim}).abs() + 1)
        torch.lerp(x, x.flip({dim}), 0.3)
        F.layer_norm(x, x.shape[-1:], eps=0.1)
        F.rms_norm(x, x.shape[-1:], eps=0.1)
        F.batch_norm(x, None, None, training=True, eps=0.1)
        F.cross_entropy(x, ({x}.detach().real > 0).sum(1) % x.shape[1])
        F.mse_loss(x, x.flip({dim}))
        F.avg_pool2d(x, 2, {small})
        F.interpolate(x, scale_factor=2, mode='linear')
        F.conv1d(x, x[:2, :, :2], padding={small})
        F.conv2d(x, x[:, :, :3, :3], stride={small}, padding=1)
        F.scaled_dot_product_attention(x / 4, x.flip(-2) / 4, x, is_causal={flag})
        torch.fft.fft(x, dim={dim})
    """),
]

# Each fails on its values, before it has written anything.
FAILURES = _lines("""
    {x}[{leading}{bad}]
    {x}.index_select({dim}, {bad})
    {x}.gather({dim}, {index_like} + {size})
    {x}.data.index_fill_({dim}, {bad}, 1)
    {x}.data.scatter_add_({dim}, {index_like} + {size}, {x}.detach().clone())
    ints([1, 2]) // ({x} != {x}).sum()
""")
