"""Loads a compiled model into this process."""

import contextlib
import ctypes
import threading

from ...base.calls import Flattener
from ...base.errors import BufplanError
from ..host.function import JitFunction, NativeCode
from ..host.model import CompiledModel
from ..host.printing import printers
from ..host.weights import READ_FILE, LoadedWeights, WeightsFile
from .libraries import address_of, openmp_symbols


def link(model: CompiledModel, file: WeightsFile, flatten: Flattener | None = None) -> dict[str, JitFunction]:
    import llvmlite.binding as llvm

    (description, (object_file, imported)), place = model, model.description.entries[0].signature.place
    with contextlib.suppress(OSError):  # It has the arithmetic that hardware lacks, as on `f128`.
        ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
    weights = LoadedWeights(file, description.parts)
    symbols = weights.addresses | (openmp_symbols() if description.is_threaded else {})
    for name in (name for name in imported if name not in symbols):
        symbols[name] = address_of(name, description.externals.get(name, place))
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    builder = llvm.JITLibraryBuilder().add_object_img(object_file).add_current_process()
    for name, address in symbols.items():
        builder.import_symbol(name, address)
    for name in description.exported:
        builder.export_symbol(name)
    try:
        # JITLink keeps code and constants together. The older linker may put them out of reach, and then aborts.
        library = builder.link(llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True), "program")
    except RuntimeError:
        message = "the code needs a helper of the compiler's runtime that this process lacks"
        raise BufplanError(message, place) from None
    addresses, prints = (
        {name: library[name] for name in description.exported},
        not printers().keys().isdisjoint(symbols),
    )
    if READ_FILE in addresses:
        weights.page_from(file, addresses[READ_FILE])
    code = NativeCode(addresses, description.reasons, prints, library, weights, threading.local())
    return {entry.signature.name: JitFunction(entry, code, flatten) for entry in description.entries}
