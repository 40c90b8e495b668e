"""What the runtime alone cannot load: a GPU's bundle, which needs TVM, and one of format 1, which is relinked."""

from tvmflow.bundle.relinking import current_library
from tvmflow.support.errors import InputError, TvmflowError, UnsupportedError
from tvmflow.targets import cuda, tvm_runtime
from tvmflow_runtime.library import Library
from tvmflow_runtime.manifest import WEIGHTS
from tvmflow_runtime.model import Model


class NoCompilerError(TvmflowError):
    """No working C compiler could relink a bundle."""


class LinkedModel(Model):
    def _check(self) -> None:
        super()._check()
        if gpu := self.manifest.hardware.gpu:
            tvm_runtime.check_version(self.manifest)
            if obstacle := cuda.local_gpu().obstacle(gpu):
                raise UnsupportedError(f"{self.manifest.name} was {obstacle}")

    def _load(self) -> Library:
        return Library(self._code(), self.folder / WEIGHTS)

    def _code(self) -> bytes:
        try:
            return current_library(self.folder, self.manifest)
        except InputError:
            raise
        except TvmflowError as error:
            raise NoCompilerError(str(error)) from error
