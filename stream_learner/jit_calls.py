"""Lets a kernel call another by its address, so that one compiled caller serves every algorithm."""

from typing import Any

import numba


def get_kernel_address(kernel: Any) -> int:
    """Return the address of the machine code that `get_entry_point` has compiled for `kernel`."""
    (compile_result,) = kernel.overloads.values()
    return int(compile_result.library.get_pointer_to_function(compile_result.fndesc.llvm_func_name))


def build_caller(return_type: Any) -> Any:
    """Return a function of (address, tuple of arguments) for kernels. It does not check the arguments.

    A PackedTuple is passed as its `address`, and `bytes` or an array as any array with as many dimensions.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        argument_types, convention = signature.args[1].types, context.call_conv
        function_type = convention.get_function_type(return_type, argument_types)
        function = builder.inttoptr(arguments[0], function_type.as_pointer())
        values = numba.core.cgutils.unpack_tuple(builder, arguments[1])
        return convention.call_function(builder, function, return_type, argument_types, values)[1]

    def call_kernel(typing_context: Any, address: Any, arguments: Any) -> Any:
        return return_type(numba.intp, arguments), generate_code

    return numba.extending.intrinsic(call_kernel)
