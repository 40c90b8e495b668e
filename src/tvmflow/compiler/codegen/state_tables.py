"""A manifest's state and decoder, as the `Streaming` table of the runtime's program.h."""

from typing import get_args

from tvmflow.compiler.codegen.c_text import array, braces
from tvmflow_runtime.manifest import Manifest, Port
from tvmflow_runtime.state import Meaning, State


def streaming(manifest: Manifest) -> str:
    inputs, outputs = ({port.name: n for n, port in enumerate(side)} for side in (manifest.inputs, manifest.outputs))

    def entry(state: State) -> str:
        start = array("Extent", (braces(n.factor, inputs.get(n.input or "", -1), n.axis) for n in state.start))
        axis = -1 if state.cache_axis is None else state.cache_axis
        return braces(inputs[state.input], outputs[state.output], len(state.start), axis, start)

    decoder = manifest.decoder
    numbers = {meaning: inputs[name] for name, meaning in decoder.known.items()} if decoder else {}
    known = (
        braces(numbers[meaning], len(manifest.inputs[numbers[meaning]].shapes[0])) if meaning in numbers else "{-1}"
        for meaning in get_args(Meaning)
    )
    counting = (inputs[decoder.tokens], inputs[decoder.cache], decoder.cache_axis) if decoder else (-1, -1, 0)
    return braces(len(manifest.state), array("State", map(entry, manifest.state)), *counting, braces(*known))


def role(manifest: Manifest, port: Port, is_input: bool) -> str:
    if any(port.name == (state.input if is_input else state.output) for state in manifest.state):
        return "TVMFLOW_STATE"
    return "TVMFLOW_KNOWN" if is_input and manifest.decoder and port.name in manifest.decoder.known else "TVMFLOW_PLAIN"
