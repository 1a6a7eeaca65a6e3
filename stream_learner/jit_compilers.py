"""numba compiler pipelines that skip redundant work. They depend on the internals of the pinned numba."""

import gc
from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler, typed_passes, untyped_passes

# These serve `with` statements, closures, comprehensions, `literal_unroll` and fused array expressions.
_UNUSED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Runs LLVM's full pipeline once. numba would run most of it on each function before that, too."""

    _linking_libraries: list[Any]

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def add_linking_library(self, library: Any) -> None:
        """An inlined function's callees are linked here, once, and not into each function between."""
        super().add_linking_library(library)
        if isinstance(library, _LinkOnlyLibrary):
            self._linking_libraries = [*dict.fromkeys(self._linking_libraries + library._linking_libraries)]

    def _optimize_final_module(self) -> None:
        for library in self._linking_libraries:
            for name in getattr(library, "function_names", ()):
                self._final_module.get_function(name).linkage = "linkonce_odr"  # dropped once it is inlined
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _LinkOnlyLibrary(_KernelLibrary):
    """Is optimised and emitted only within its callers."""

    def _get_module_for_linking(self) -> Any:
        return self._final_module

    def finalize(self) -> None:
        """Load only the global variable for the function's environment, which numba sets next."""
        self.function_names = [
            function.name
            for function in self._final_module.functions
            if not function.is_declaration and function.linkage == binding.Linkage.external
        ]
        variables = (
            variable for variable in self._final_module.global_variables if "NumbaEnv" in variable.name
        )
        self._codegen._add_module(binding.parse_assembly("\n".join(map(str, variables))))
        self._finalize_specific()
        self._finalized = True


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    _library_class = _KernelLibrary

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [item for item in pipeline.passes if item[0] not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        """Pause the garbage collector, which would repeatedly traverse the compiler's many objects."""
        self.state.library = self._library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_gc_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_gc_enabled:
                gc.enable()


class InlineCompiler(KernelCompiler):
    _library_class = _LinkOnlyLibrary
