"""Copies and compares the values of a block of rows, in explicit vector instructions.

LLVM compiles the equivalent loops to code that takes two to three times as long.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils

from stream_learner.jit import WORD_BITS

_LANE_COUNT, _LANE_BYTES = 4, 8  # a 256-bit vector of float64
_ROWS_PER_MASK = _LANE_COUNT * _LANE_BYTES
_WORD = ir.IntType(WORD_BITS)
_WORDS = ir.VectorType(_WORD, _LANE_COUNT)


def build_comparison(row_count: int) -> Any:
    """Return a function of (values, thresholds, wires, offset, start, stop), which only kernels can call.

    It reads `row_count` values from `offset`. For each threshold i from `start` to `stop`, it sets a bit of
    `wires[2i]` for each value above the threshold, and of `wires[2i + 1]` for each other value but NaN.
    If `row_count` is 2, there must be at least two thresholds.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, thresholds, wires = (
            context.make_array(signature.args[index])(context, builder, arguments[index]).data
            for index in range(3)
        )
        offset, start, stop = arguments[3:]
        block = _load_vector(builder, values, offset, row_count)
        present_bits = _convert_to_word(builder, builder.fcmp_ordered("ord", block, block))
        # An empty assembly statement keeps LLVM from repeating that comparison for each threshold.
        present_bits = builder.asm(ir.FunctionType(_WORD, [_WORD]), "", "=r,0", [present_bits], False)
        generate_loop = _loop_over_pairs if row_count == 2 else _loop_over_thresholds
        generate_loop(builder, block, present_bits, thresholds, wires, start, stop)
        return context.get_dummy_value()

    def compare_block(
        typing_context: Any, values: Any, thresholds: Any, wires: Any, offset: Any, start: Any, stop: Any
    ) -> Any:
        return numba.void(values, thresholds, wires, numba.intp, numba.intp, numba.intp), generate_code

    return numba.extending.intrinsic(compare_block)


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def copy_block(typing_context: Any, target: Any, offset: Any, rows: Any, first_row: Any, column: Any) -> Any:
    """Copy a full block's values in one column of `rows`, which must be contiguous, to `target[offset:]`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(rows)(context, builder, arguments[2])
        first_value = cgutils.get_item_pointer(context, builder, rows, source, arguments[3:])
        block = _load_vector(builder, first_value, _WORD(0), WORD_BITS)
        pointer = builder.gep(context.make_array(target)(context, builder, arguments[0]).data, [arguments[1]])
        builder.store(block, builder.bitcast(pointer, block.type.as_pointer()), align=_LANE_BYTES)
        return context.get_dummy_value()

    return numba.void(target, numba.intp, rows, numba.intp, numba.intp), generate_code


def _loop_over_thresholds(
    builder: Any, block: Any, present_bits: Any, thresholds: Any, wires: Any, start: Any, stop: Any
) -> None:
    with cgutils.for_range(builder, stop, start) as loop:
        threshold = _load_vector(builder, thresholds, loop.index, 1)
        if block.type.count == WORD_BITS:
            above_bits = _compare_transposed(builder, block, threshold)
        else:
            above_bits = _convert_to_word(builder, _compare_lanes(builder, block, threshold))
        wire = builder.gep(wires, [builder.add(loop.index, loop.index)])
        builder.store(above_bits, wire)
        builder.store(builder.xor(present_bits, above_bits), builder.gep(wire, [_WORD(1)]))


def _loop_over_pairs(
    builder: Any, block: Any, present_bits: Any, thresholds: Any, wires: Any, start: Any, stop: Any
) -> None:
    """Compute the four wires of two thresholds at once. With an odd count, the last two pairs overlap."""
    inversions = builder.insert_element(_WORDS(None), present_bits, _WORD(1))
    inversions = _select_lanes(builder, inversions, [0, 1, 0, 1])
    last_pair = builder.sub(stop, _WORD(2))
    with cgutils.for_range_slice(builder, start, stop, _WORD(2)) as (index, _):
        index = builder.select(builder.icmp_signed("<", index, last_pair), index, last_pair)
        pair, bits = (
            _select_lanes(builder, _load_vector(builder, thresholds, index, 2), [0, 0, 1, 1]),
            inversions,
        )
        for row in range(2):
            is_above = builder.fcmp_ordered(">", _select_lanes(builder, block, [row] * _LANE_COUNT), pair)
            bits = builder.xor(bits, builder.select(is_above, _WORDS([1 << row] * _LANE_COUNT), _WORDS(None)))
        wire = builder.gep(wires, [builder.add(index, index)])
        builder.store(bits, builder.bitcast(wire, _WORDS.as_pointer()), align=_LANE_BYTES)


def _compare_transposed(builder: Any, block: Any, threshold: Any) -> Any:
    """Return the bits of a full block. Vector j holds rows j, 8 + j, 16 + j and 24 + j of a half of it.

    Blends then put the result of row i in byte i. In row order, this would need slow moves between lanes.
    """
    bits = _WORD(0)
    for first_row in range(0, WORD_BITS, _ROWS_PER_MASK):
        masks = []
        for offset in range(_LANE_BYTES):
            rows = range(first_row + offset, first_row + _ROWS_PER_MASK, _LANE_BYTES)
            is_above = _compare_lanes(builder, _select_lanes(builder, block, [*rows]), threshold)
            masks.append(builder.sext(is_above, _WORDS))
        while half := len(masks) // 2:
            masks = [_blend_masks(builder, masks[index], masks[index + half], half) for index in range(half)]
        mask_bits = _convert_to_word(builder, builder.icmp_signed("<", masks[0], masks[0].type(None)))
        bits = builder.or_(bits, builder.shl(mask_bits, _WORD(first_row)))
    return bits


def _blend_masks(builder: Any, left: Any, right: Any, element_bytes: int) -> Any:
    """Take the even elements from `left`, and the odd ones from `right`."""
    count = _ROWS_PER_MASK // element_bytes
    left, right = (
        builder.bitcast(mask, ir.VectorType(ir.IntType(8 * element_bytes), count)) for mask in (left, right)
    )
    return _select_lanes(builder, left, [index + index % 2 * count for index in range(count)], right)


def _compare_lanes(builder: Any, values: Any, threshold: Any) -> Any:
    return builder.fcmp_ordered(">", values, _select_lanes(builder, threshold, [0] * values.type.count))


def _load_vector(builder: Any, floats: Any, offset: Any, count: int) -> Any:
    pointer_type = ir.VectorType(ir.DoubleType(), count).as_pointer()
    return builder.load(builder.bitcast(builder.gep(floats, [offset]), pointer_type), align=_LANE_BYTES)


def _select_lanes(builder: Any, vector: Any, indices: list[int], second_vector: Any = None) -> Any:
    """Return the lanes at `indices`, in which those of `second_vector` follow those of `vector`."""
    mask = ir.VectorType(ir.IntType(32), len(indices))(indices)
    return builder.shuffle_vector(vector, second_vector or vector, mask)


def _convert_to_word(builder: Any, booleans: Any) -> Any:
    return builder.zext(builder.bitcast(booleans, ir.IntType(booleans.type.count)), _WORD)
