"""From a kernel's source to machine code, in two steps.

numba would optimise each kernel and make machine code of it, and then do both again inside each of
its callers. Here a kernel is only translated to LLVM's language, and simplified. One that Python
calls is then linked with all that it reaches, and optimised once.
"""

# mypy: allow-untyped-calls, disable-error-code=attr-defined

import sys
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from numba import _dynfunc
from numba.core import config
from numba.core.codegen import CPUCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.core.runtime.nrt import rtsys

ENVIRONMENT = "environment"  # a global, by which numba's code finds Python's objects
_loaded: dict[str, Any] = {}  # by name, which LLVM takes only once


class MachineCode(NamedTuple):
    name: str  # of its one function, which Python can call
    content: bytes  # of an object file
    constants: list[Any]  # that it reads from its environment


class _Translation(CPUCodeLibrary):
    """One kernel's code, with the parts of numba that it uses, and the kernels that it calls."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def finalize(self) -> None:
        module, libraries = self._final_module, dict.fromkeys(self._linking_libraries)
        self.callees = [one for one in libraries if isinstance(one, _Translation)]
        for library in libraries:
            if library not in self.callees:
                module.link_in(library._get_module_for_linking(), preserve=True)
        for function in _defined(module):
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.add_function_attribute("alwaysinline")
        inliner = llvm.create_new_module_pass_manager()
        inliner.add_always_inliner_pass()
        inliner.run(module, _passes(unrolls=False))
        for function in _defined(module):  # this unrolls only loops of a fixed length, as in `x**2`
            passes = _passes(unrolls=True)
            passes.getFunctionPassManager().run(function, passes)
        self._finalized = True


class Translator(Compiler):
    """numba's compiler, without its last steps."""

    def compile_extra(self, function: Any) -> Any:
        state, context = self.state, self.state.targetctx
        state.flags.no_compile = True
        state.library = _Translation(context.codegen(), function.__qualname__)
        context.get_env_name = lambda _: ENVIRONMENT
        result = super().compile_extra(function)
        context.insert_user_function(state.library, result.fndesc, [state.library])
        return result._replace(entry_point=state.library)  # by which callers find it


def inline_always(translated: Any) -> None:
    """numba's `forceinline` would also compile `min` and the like again, to inherit it."""
    translated.library.get_function(translated.fndesc.mangled_name).add_function_attribute(
        "alwaysinline"
    )


def build(translated: Any, name: str, releases_gil: bool) -> MachineCode:
    context, described = translated.target_context, translated.fndesc
    wrapper = _Translation(context.codegen(), name)
    with context.push_code_library(wrapper):
        context.create_cpython_wrapper(
            wrapper, described, translated.environment, translated.call_helper, releases_gil
        )
    wrapper.add_linking_library(translated.library)
    wrapper.finalize()
    module, reached = wrapper._final_module, [wrapper]
    for caller in reached:
        for callee in caller.callees:
            if callee not in reached:
                reached.append(callee)
                module.link_in(callee._final_module, preserve=True)
    module.get_function(described.llvm_cpython_wrapper_name).name = name
    module.get_global_variable(ENVIRONMENT).name = f"{name}.{ENVIRONMENT}"
    for function in _defined(module):
        if function.name != name:
            function.linkage = "linkonce_odr"
    # Unrolling the other loops would take a third of the time here, and make them no faster.
    passes = _passes(unrolls=False)
    passes.getModulePassManager().run(module, passes)
    for symbol in (*_defined(module), *module.global_variables):
        if not symbol.is_declaration and not symbol.name.startswith(name):
            symbol.linkage = "internal"  # or the code of another process might share its name
    is_portable = not any("numba.dynamic" in one.name for one in module.global_variables)
    assert is_portable, "it would hold this process's addresses"
    content = context.codegen()._tm.emit_object(module)
    return MachineCode(name, content, translated.environment.consts)


def _defined(module: Any) -> list[Any]:
    return [function for function in module.functions if not function.is_declaration]


def _passes(unrolls: bool) -> Any:
    options = llvm.create_pipeline_tuning_options(speed_level=max(int(config.OPT), 1))
    options.loop_vectorization, options.slp_vectorization = True, False
    options.loop_unrolling = unrolls
    return llvm.create_pass_builder(cpu_target.target_context.codegen()._tm, options)


def load(code: MachineCode, function: Any) -> Any:
    """Returns a built-in function that is named after the Python one."""
    if code.name in _loaded:
        return _loaded[code.name]
    context = cpu_target.target_context
    rtsys.initialize(context)
    engine = context.codegen()._engine
    engine._ee.add_object_file(llvm.ObjectFileRef.from_data(code.content))
    engine.finalize_object()
    environment = _dynfunc.Environment(function.__globals__)
    environment.consts.extend(code.constants)
    context.codegen().set_env(f"{code.name}.{ENVIRONMENT}", environment)
    address = engine.get_function_address(code.name)
    module = sys.modules[function.__module__]
    native = _dynfunc.make_function(module, function.__name__, "", address, environment, code)
    return _loaded.setdefault(code.name, native)
