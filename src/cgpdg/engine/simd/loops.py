"""A slice and a range for hot loops. The usual ones cost more to set up than a small gate does to run."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np.arrayobj import populate_array


@intrinsic  # type: ignore[untyped-decorator]
def span(_: Any, array: Any, start: Any, length: Any) -> Any:
    """`array[start : start + length]`, which must lie within a contiguous array. Only a step may call it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.make_array(array)(context, builder, arguments[0])
        first, count = (context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2))
        shape = [count, *cgutils.unpack_tuple(builder, whole.shape)[1:]]
        strides = cgutils.unpack_tuple(builder, whole.strides)
        data = cgutils.pointer_add(builder, whole.data, builder.mul(first, strides[0]))
        part = context.make_array(array)(context, builder)
        populate_array(part, data, shape, strides, whole.itemsize, meminfo=None)
        return part._getvalue()

    return array(array, start, length), emit


@intrinsic  # type: ignore[untyped-decorator]
def stay_apart(_: Any) -> Any:
    """Keep the calling step out of its callers, whose values would crowd its loops out of the registers."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.discard("alwaysinline")  # which Numba hands on from an inlined caller
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.none(), emit


class _Few(types.SimpleIteratorType):  # type: ignore[misc]
    """The Numba type of `few`."""


_FEW = _Few("Few", types.int64)


@register_model(_Few)
class _FewModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Few) -> None:
        super().__init__(manager, kind, [("next", types.EphemeralPointer(types.int64)), ("stop", types.int64)])


@intrinsic  # type: ignore[untyped-decorator]
def few(_: Any, start: Any, stop: Any) -> Any:
    """`range(start, stop)` with start ≥ 0, for a loop of a few turns, which unrolling would only slow down."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, last = (context.cast(builder, arguments[i], signature.args[i], types.int64) for i in (0, 1))
        iterator = context.make_helper(builder, _FEW)
        iterator.next = cgutils.alloca_once_value(builder, first)
        iterator.stop = last
        return iterator._getvalue()

    return _FEW(start, stop), emit


@lower_builtin("iternext", _Few)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _next(context: Any, builder: Any, _: Any, arguments: Any, result: Any) -> None:
    iterator = context.make_helper(builder, _FEW, arguments[0])
    count = builder.load(iterator.next)
    result.set_valid(builder.icmp_signed("<", count, iterator.stop))
    builder.assume(builder.icmp_signed(">=", count, count.type(0)))  # so an index needs no test of its sign
    result.yield_(count)
    # Empty assembly hides the count's steps, so the number of turns is unknown.
    following = builder.add(count, count.type(1))
    builder.store(builder.asm(ir.FunctionType(count.type, [count.type]), "", "=r,0", [following], False), iterator.next)
