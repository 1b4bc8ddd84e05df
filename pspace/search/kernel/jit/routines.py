"""Compiled functions that are optimised once, as parts of the function that Python calls.

numba optimises each function again in every caller, and compiles a copy for each constant argument. For a program as
deep as the walk that takes several times as long. A routine is typed by its annotations, and stays plain LLVM IR.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, get_type_hints

from numba.core import codegen, compiler, types
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from pspace.search.kernel.jit.debug import DEBUG

F = TypeVar("F", bound=Callable[..., Any])

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    """One routine alone. numba would link a copy of all its callees into it, and so into each of its callers."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def with_callees(self) -> list[Any]:
        """Each after one of its callers, since the linker drops a function that nothing calls yet."""
        return [self, *dict.fromkeys(self._linking_libraries)]


def _routine(function: F, attribute: str, unless_zero: str = "") -> F:
    def is_left_out(arguments: Any) -> bool:
        return bool(unless_zero) and arguments[0].constants.get(unless_zero) == 0

    @cache
    def compile_for(arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
        flags.nrt, flags.fastmath, flags.error_model = False, False, "numpy"
        target = cpu_target.target_context
        library = _Unoptimised(target.codegen(), function.__name__)
        result = compiler.compile_extra(
            cpu_target.typing_context, target, function, arguments, None, flags, {}, library
        )
        library.get_function(result.fndesc.mangled_name).add_function_attribute(attribute)
        return result._replace(type_annotation=None, metadata=None)  # which hold all of numba's own IR

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, arguments: Any, _: Any) -> Any:
            hints = get_type_hints(function).values()
            arguments = tuple(_SCALARS.get(hint, given) for given, hint in zip(arguments, hints, strict=False))
            return types.int64(*arguments) if is_left_out(arguments) else compile_for(arguments).signature

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if is_left_out(signature.args):
            return context.get_constant(types.int64, -1)
        result = compile_for(signature.args)
        context.add_linking_libs(result.library.with_callees())
        if DEBUG:
            return context.call_internal(builder, result.fndesc, signature, values)
        return context.call_internal_no_propagate(builder, result.fndesc, signature, values)[1]  # nothing raises

    templates.infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(lower)
    return function


def routine(function: F) -> F:
    """A function for compiled code to call. It must neither allocate nor raise."""
    return _routine(function, "noinline")


def wide_routine(function: F) -> F:
    """A `routine` from a walk to an integer, for wide boxes only. Other walks are spared its compilation."""
    return _routine(function, "noinline", "wide")


def inline(function: F) -> F:
    """A `routine` that is copied into its callers."""
    return _routine(function, "noinline" if DEBUG else "alwaysinline")  # the checks would make it slow to compile
