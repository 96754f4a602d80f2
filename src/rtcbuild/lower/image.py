"""An image's program: the checks of one variant, its outputs, its grid and its parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from rtcbuild.compilers.jobs import Function
from rtcbuild.lower.assembler import Assembler, Operand
from rtcbuild.lower.conditions import check, conjuncts
from rtcbuild.lower.describe import shape_text
from rtcbuild.lower.expressions import Expressions
from rtcbuild.lower.interface import ArrayDimension, Interface, is_given
from rtcbuild.lower.parameters import Parameters
from rtcbuild.lower.reals import RealExpressions
from rtcbuild.lower.strides import must_step_by_one
from rtcbuild.lower.structs import fields_text
from rtcbuild.lower.triton import fixed_geometry, hidden_parameters
from rtcbuild.runtime import dtypes
from rtcbuild.spec.messages import error, quote
from rtcbuild.spec.model import Argument, Array, Expr, Launch, SizeOf
from rtcbuild.spec.values import Value

_COOPERATIVE, _PDL = 1, 2


@dataclass(frozen=True)
class LoweredImage:
    """`block_threads` and `dynamic_shared` are None where the call decides. `sized` has no block of its own."""

    program: str
    sized: bool
    block_threads: int | None
    dynamic_shared: int | None


def lower_image(
    interface: Interface,
    args: Sequence[Argument],
    scope: Mapping[str, Value],
    function: Function,
    variant: str,
    pdl: bool,
    before_commit: Callable[[RealExpressions], None] | None = None,
) -> LoweredImage:
    """`variant` names the image in the build's errors. It is not in the program, which many images can share."""
    kernel = interface.kernel
    code = Assembler(kernel.at)
    values = RealExpressions(interface, code, scope)
    parameters = Parameters(values, args, function, variant)

    def is_late(*exprs: Expr) -> bool:
        """What is resident is known only once the block is."""
        return "max_active_blocks" in interface.reads(*exprs)

    planned = interface.planned.values()
    late = [array for array in planned if is_late(*(dim.size for dim in array.dims or ()))]
    places = interface.checked_places
    requires, whens = list(conjuncts(kernel.require)), list(conjuncts(kernel.when))

    for array in interface.passed:
        check_dtype(values, array, parameters.accepted(array))
    parameters.pack_passed()
    values.bind_dimensions()
    check_sizes(values, (place for place in places if not is_late(place.dim.size)))
    early = [one for one in requires if not is_late(one)]
    ordered = {array.name for array in planned if array.like}  # Their strides are known only once they are planned.
    check(values, "REQUIRE", (one for one in early if not interface.reads(one) & ordered))
    plan_arrays(values, (array for array in planned if array.role == "out" and array not in late))
    check(values, "REQUIRE", (one for one in early if interface.reads(one) & ordered))
    if not any(array.role == "out" for array in late):
        code.emit("STOP_IF_EMPTY")
    check(values, "WHEN", (one for one in whens if not is_late(one)))
    for array in interface.passed:
        if array.align or not kernel.steps:  # Steps check what their own pointers need.
            _check_alignment(values, array, parameters)
    plan_arrays(values, (array for array in planned if array.role == "scratch" and array not in late))

    block_threads: int | None
    shared: int | None
    if function.launch:
        _set_mode(code, kernel.launch, pdl)
        fixed_geometry(values, function.launch)
        block_threads, shared = function.launch.threads, function.launch.shared
    else:
        block_threads, shared = _geometry(values, kernel.launch, function, pdl) if kernel.launch else (None, None)
    check_sizes(values, (place for place in places if is_late(place.dim.size)))
    plan_arrays(values, late)
    check(values, "REQUIRE", filter(is_late, requires))
    check(values, "WHEN", filter(is_late, whens))
    parameters.pack_computed()
    if before_commit:
        before_commit(values)

    code.emit("COMMIT", message=fields_text(parameters.structs))  # It cannot fail, so its text is free.
    for array in interface.arrays.values():
        if array.zeroed:
            code.emit("ZERO", interface.slot[array.name])
    parameters.pack_addresses()
    if function.launch:
        hidden_parameters(values, function.launch)
    program = code.encode({name: scope[name] for name in interface.sizing_constants})
    return LoweredImage(program, bool(kernel.launch and kernel.launch.size), block_threads, shared)


def check_dtype(values: Expressions, array: Array, accepted: Sequence[str]) -> None:
    if accepted and not array.records:
        slot, text, dtype = values.interface.slot[array.name], array.dtype.text, " or ".join(accepted)
        origin = f" ({text})" if text != dtype and values.interface.kernel.args is not None else ""
        message = f"'{array.name}' has dtype {{d{slot}}}, and must have {dtype}{origin}"
        values.code.emit("CHECK_DTYPE", slot, sum(1 << dtypes.CODES[name] for name in accepted), message=message)


def check_sizes(values: Expressions, places: Iterable[ArrayDimension]) -> None:
    for place in places:
        array, text = place.array, place.dim.size.text
        slot = values.interface.slot[array.name]
        with values.code.only_if(values.is_present(array)):
            wanted = values.size(place.dim)
            which = "" if text == str(wanted) else f", where {text} is {wanted}"
            message = f"'{array.name}' has shape {{s{slot}}}, and must have {shape_text(array)}{which}"
            values.code.emit("REQUIRE_EQUAL", values.size_at(place), wanted, message=message)


def _check_alignment(values: Expressions, array: Array, parameters: Parameters) -> None:
    dtype, destination = parameters.dtype(array), parameters.destinations.get(array.name)
    natural = max(
        dtypes.SIZES[dtype] if dtype else 1,
        destination.ctype.element_align if destination and destination.offset is not None else 1,
    )
    slot, known = values.interface.slot[array.name], values.code.known
    # A `when` that has passed has often asked for as much.
    asked = any(("WHEN", known.get(("ALIGNED", slot, natural << shift))) in known for shift in range(8))
    wanted: list[Operand] = [] if natural == 1 or asked else [natural]
    if array.align:
        wanted.append(values.integer(array.align))
        if isinstance(wanted[-1], int) and (wanted[-1] < 1 or wanted[-1] & (wanted[-1] - 1)):
            raise error(array.at, f"'align' must be a power of two, and for {quote(array.name)} it is {wanted[-1]}")
    for size in wanted:
        aligned = values.code.value("ALIGNED", slot, size, message=f"the alignment of '{array.name}' {{e0}}")
        values.code.check("WHEN", aligned, f"'{array.name}' must be aligned to {size} bytes, and is not; pass a copy")


def plan_arrays(values: Expressions, arrays: Iterable[Array]) -> None:
    """Describe the arrays that the launch must allocate."""
    code = values.code
    for array in arrays:
        slot = values.interface.slot[array.name]
        with code.only_if(values.is_to_allocate(array)):
            sizes = list(map(values.size, array.dims or ()))
            code.emit("NEW_ARRAY", slot, dtypes.CODES[values.dtype(array.dtype)], int(array.role == "scratch"))
            for dim, size in zip(array.dims or (), sizes, strict=True):
                message = f"'{array.name}' {{e0}}: {dim.size.text} is {size}"
                models = values.interface.binders(dim.size.text) if dim.starred else []
                _extend(values, slot, size, [p for p in models if p.dim.starred and p.array is not array], message)
            if array.like:
                _order(values, array, array.like)
        values.unplanned.remove(array.name)


def _order(values: Expressions, array: Array, model: str) -> None:
    slot = values.interface.slot[array.name]
    values.code.emit("ORDER_LIKE", slot, values.interface.slot[model], message=f"'{array.name}' {{e0}} as '{model}'")
    if must_step_by_one(values.interface, array):
        message = (
            f"'{array.name}' would have the strides {{t{slot}}}, in the order of '{model}', and the kernel is not "
            f"given the last, which must then be 1; pass a contiguous '{model}'"
        )
        last = values.stride_at(ArrayDimension(array, len(array.dims or ()) - 1))
        values.code.emit("REQUIRE_EQUAL", last, 1, message=message)


def _extend(values: Expressions, slot: int, size: Operand, models: Sequence[ArrayDimension], message: str) -> None:
    """Add the starred group of the first model that the call has, or else one dimension."""
    code = values.code
    if not models:
        code.emit("EXTEND", slot, size, message=message)
        return
    present = values.is_present(models[0].array)
    with code.only_if(present):
        code.emit("EXTEND_LIKE", slot, values.interface.slot[models[0].array.name], models[0].cut, message=message)
    if not is_given(models[0].array):
        with code.only_if(code.negation(present)):
            _extend(values, slot, size, models[1:], message)


def _set_mode(code: Assembler, launch: Launch | None, pdl: bool) -> None:
    if launch and (mode := _COOPERATIVE * launch.cooperative | _PDL * pdl):
        code.emit("MODE", mode)


def _geometry(values: Expressions, launch: Launch, function: Function, pdl: bool) -> tuple[int | None, int | None]:
    """Emit the launch's sizes. Return the block's threads and the dynamic shared bytes, where the build knows them."""
    code = values.code

    def sizes(op: str, exprs: Sequence[Expr]) -> list[Operand]:
        found = list(map(values.integer, exprs))
        if found:
            code.emit(op, *found, *[1] * (3 - len(found)))
        return found

    shared: Operand = 0
    if launch.shared is not None:
        shared = function.sizeofs[0] if isinstance(launch.shared, SizeOf) else values.integer(launch.shared)
        code.emit("SHARED", shared)
    in_clusters: Operand = 1
    if len(launch.cluster) == 3:  # All three 0 means none, as it does to the driver.
        x, y, z = map(values.integer, launch.cluster)
        in_clusters = code.value("BIT_OR", code.value("BIT_OR", x, y), z)
    with code.only_if(in_clusters):
        sizes("CLUSTER", launch.cluster)
    block = sizes("BLOCK", launch.block)
    _set_mode(code, launch, pdl)
    if launch.size:
        threads = code.emit("AUTO_BLOCK")
        blocks = values.arithmetic("CEIL_DIVIDE", values.integer(launch.size), threads, launch.size)
        if launch.max_waves:
            waves = values.integer(launch.max_waves)
            if isinstance(waves, int) and waves < 1:
                raise error(launch.max_waves.at, f"'max_waves' must be at least 1, not {waves}")
            resident = values.name("max_active_blocks", launch.max_waves)
            waves = waves if isinstance(waves, int) else code.value("MAX", waves, 1)
            blocks = code.value("MIN", blocks, values.arithmetic("MULTIPLY", resident, waves, launch.max_waves))
        code.emit("GRID", blocks, 1, 1)
    sizes("GRID", launch.grid)
    fixed = [size for size in block if isinstance(size, int) and size > 0]
    known_shared = shared if isinstance(shared, int) and shared >= 0 else None
    return math.prod(fixed) if block and len(fixed) == len(block) else None, known_shared
