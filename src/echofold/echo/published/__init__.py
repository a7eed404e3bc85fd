"""Runs any filter but the default, which is compiled into the engine.

The engine still finds the delay and the drift, on a mix of the microphones, and the filter gets a
reference with both taken out. To suppress, a second engine takes over the filter's output.
"""
