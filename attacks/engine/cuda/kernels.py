# mypy: ignore-errors
"""Triton kernels, launched by `operators`. Tensors are channels-last and arithmetic is float32.

Sizes that depend on the batch are not specialised, so a new batch size compiles nothing.
"""

import triton
import triton.language as tl


@triton.jit
def compute_relu_change(change, offset, minimum, output, mask, count, BLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    valid = index < count
    shifted = tl.load(change + index, valid).to(tl.float32) + tl.load(offset + index, valid)
    limit = tl.load(minimum + index, valid).to(tl.float32)
    tl.store(output + index, tl.maximum(shifted, limit), valid)
    tl.store(mask + index, (shifted > limit).to(tl.int8), valid)


@triton.jit
def mask_gradient(gradient, mask, output, count, BLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    valid = index < count
    values = tl.load(gradient + index, valid).to(tl.float32)
    tl.store(output + index, tl.where(tl.load(mask + index, valid) != 0, values, 0), valid)


@triton.jit
def add_bias_relu(values, bias, addend, count, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    valid = index < count
    total = tl.load(values + index, valid).to(tl.float32) + tl.load(bias + index % CHANNELS)
    if addend is not None:
        total += tl.load(addend + index, valid)
    tl.store(values + index, tl.maximum(total, 0), valid)


@triton.jit
def apply_max_pool(
    source,
    offset,
    output,
    argmax,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    CHANNELS: tl.constexpr,
    WINDOW: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Pool `source + offset` with stride 2. A program handles BLOCK values of one output row."""
    row = tl.program_id(0).to(tl.int64)
    index = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    valid = index < WIDTH // 2 * CHANNELS
    first = index + index // CHANNELS * CHANNELS
    best = tl.full([BLOCK], -float("inf"), tl.float32)
    best_tap = tl.zeros([BLOCK], tl.int32)
    for tap in tl.static_range(WINDOW * WINDOW):
        dy = tap // WINDOW - WINDOW % 2
        dx = tap % WINDOW - WINDOW % 2
        column = first + dx * CHANNELS
        inside = valid & (column >= 0) & (2 * (row % (HEIGHT // 2)) + dy >= 0)
        address = (2 * row + dy) * WIDTH * CHANNELS + column
        values = tl.load(source + address, inside, -float("inf")).to(tl.float32)
        if offset is not None:
            values += tl.load(offset + address, inside, 0)
        best_tap = tl.where(values > best, tap, best_tap)
        best = tl.maximum(values, best)
    address = row * (WIDTH // 2 * CHANNELS) + index
    tl.store(output + address, best, valid)
    tl.store(argmax + address, best_tap.to(tl.int8), valid)


@triton.jit
def compute_max_pool_gradient(
    gradient,
    argmax,
    output,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    CHANNELS: tl.constexpr,
    WINDOW: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Gather the gradient of BLOCK values of one input row from their windows."""
    row = tl.program_id(0).to(tl.int64)
    index = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    valid = index < WIDTH * CHANNELS
    x = index // CHANNELS
    total = tl.zeros([BLOCK], tl.float32)
    for window in tl.static_range((WINDOW - 1) * (WINDOW - 1)):
        dy = window // 2
        dx = window % 2
        tap_y = row % 2 + WINDOW % 2 - 2 * dy
        tap_x = x % 2 + WINDOW % 2 - 2 * dx
        column = (x // 2 + dx) * CHANNELS + index % CHANNELS
        inside = valid & (column < WIDTH // 2 * CHANNELS) & (row % HEIGHT // 2 + dy < HEIGHT // 2)
        inside &= tap_y >= 0
        address = (row // 2 + dy) * (WIDTH // 2 * CHANNELS) + column
        best_tap = tl.load(argmax + address, inside, 0)
        is_argmax = (best_tap == tap_y * WINDOW + tap_x) & (tap_x >= 0)
        total += tl.where(is_argmax, tl.load(gradient + address, inside, 0).to(tl.float32), 0)
    tl.store(output + row * (WIDTH * CHANNELS) + index, total, valid)


@triton.jit
def compute_plane_gradient(
    change,
    weight,
    mean_slope,
    slope_gap,
    density,
    gradient,
    max_uses,
    threshold,
    smoothing_scale,
    height,
    row_length,
    channels,
    SMOOTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Process ROWS rows of BLOCK values, and store their maximum bound use in `max_uses`.

    With B the zero-padded 3 x 3 mean, the smoothing filter is (B - 1)² = B² - 2B + 1. B and B² are
    separable, so each row is summed horizontally once, and the sums of five rows stay in registers.
    The plane must be at least 2 x 2.
    """
    image = tl.program_id(0).to(tl.int64)
    index = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    first_row = tl.program_id(2) * ROWS
    valid = index < row_length
    scale = 2 * tl.load(weight + image).to(tl.float32)
    centre_weight = tl.where((index < channels) | (index >= row_length - channels), 2.0, 3.0)
    max_use = tl.zeros([BLOCK], tl.float32)
    wide0, wide1, wide2, wide3 = max_use, max_use, max_use, max_use
    narrow1, narrow2, narrow3 = max_use, max_use, max_use
    for row in range(first_row - 4 * SMOOTH, first_row + ROWS):
        address = (image * height + row) * row_length + index
        wide4 = tl.zeros([BLOCK], tl.float32)
        narrow4 = tl.zeros([BLOCK], tl.float32)
        if SMOOTH:
            for tap in tl.static_range(5):
                shift = (tap - 2) * channels
                inside = valid & (index + shift >= 0) & (index + shift < row_length)
                inside &= (row + 2 >= 0) & (row + 2 < height)
                neighbour = address + 2 * row_length + shift
                magnitude = tl.abs(tl.load(change + neighbour, inside, 0).to(tl.float32))
                magnitude *= tl.load(density + neighbour, inside, 0)
                if tap == 0 or tap == 4:
                    wide4 += magnitude
                else:
                    wide4 += magnitude * (centre_weight if tap == 2 else 2.0)
                    narrow4 += magnitude
        in_tile = valid & (row >= first_row) & (row < height)
        values = tl.load(change + address, in_tile, 0).to(tl.float32)
        sign = tl.where(values > 0, 1.0, tl.where(values < 0, -1.0, 0.0))
        gap = tl.load(slope_gap + address, in_tile, 0)
        slope = tl.load(mean_slope + address, in_tile, 0) + sign * gap
        use = values * slope
        max_use = tl.maximum(max_use, use)
        total = tl.maximum(use - threshold, 0) * slope * scale
        if SMOOTH:
            signed_density = sign * tl.load(density + address, in_tile, 0)
            middle = tl.where((row == 0) | (row == height - 1), 2.0, 3.0) * wide2
            filtered = (wide0 + 2 * wide1 + middle + 2 * wide3 + wide4) * (1 / 81)
            filtered += values * signed_density - (narrow1 + narrow2 + narrow3) * (2 / 9)
            total += smoothing_scale * filtered * signed_density
        tl.store(gradient + address, total, in_tile)
        wide0, wide1, wide2, wide3 = wide1, wide2, wide3, wide4
        narrow1, narrow2, narrow3 = narrow2, narrow3, narrow4
    tile = (image * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(2) + tl.program_id(2)
    tl.store(max_uses + tile, tl.max(max_use))


@triton.jit(do_not_specialize=["row_count"])
def convolve_pointwise(
    source,
    weight,
    bias,
    addend,
    gate,
    output,
    row_count,
    input_channels,
    output_channels,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    """Compute relu(source × weightᵀ + bias + addend), or with `gate` the sum where gate > 0.

    COLUMNS must divide output_channels, and DEPTH input_channels.
    """
    column_blocks = output_channels // COLUMNS
    rows = (tl.program_id(0) // column_blocks).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) % column_blocks * COLUMNS + tl.arange(0, COLUMNS)
    valid = rows[:, None] < row_count
    left = source + rows[:, None] * input_channels + tl.arange(0, DEPTH)[None, :]
    right = weight + columns[None, :] * input_channels + tl.arange(0, DEPTH)[:, None]
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for start in range(0, input_channels, DEPTH):
        total = tl.dot(tl.load(left + start, valid, 0), tl.load(right + start), total)
    address = rows[:, None] * output_channels + columns[None, :]
    if addend is not None:
        total += tl.load(addend + address, valid)
    if gate is None:
        total = tl.maximum(total + tl.load(bias + columns)[None, :], 0)
    else:
        total = tl.where(tl.load(gate + address, valid) > 0, total, 0)
    tl.store(output + address, total, valid)
