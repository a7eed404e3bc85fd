"""Kernels are only ever linked into an entry, so only entries are optimised and turned into code.

Left alone, Numba does both for each kernel with all that it calls, again at every level of nesting.
"""

from typing import Any

from numba.core import codegen, compiler


class _Unready(codegen.JITCodeLibrary):
    _finalized: bool

    @property
    def codegen(self) -> Any:
        return _NoEnvironment(self._codegen)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _NoEnvironment:
    """There is no machine code to point at a kernel's Python environment, and it uses none."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return (lambda *_: None) if name == "set_env" else getattr(self._real, name)


class LinkOnly(compiler.Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _Unready(
            self.state.targetctx.codegen(), self.state.func_id.func_qualname
        )
        return super().define_pipelines()
