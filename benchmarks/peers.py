"""SpeexDSP and WebRTC AEC3 as streams.

Each takes (rate, mics, speakers), and gives `step` and its block size.
`step(mic, ref)` takes and returns int16 blocks shaped (samples, channels).
"""

import ctypes
import ctypes.util
import weakref

import numpy as np

_SPEEX_BLOCK_S, _SPEEX_TAIL_BLOCKS = 0.016, 16
_SPEEX_ECHO_SET_SAMPLING_RATE = 24


def speex(rate, mics, speakers):
    name = ctypes.util.find_library("speexdsp")
    if not name:
        raise SystemExit("the benchmarks need SpeexDSP (on Debian, libspeexdsp1)")
    library, pointer, size = ctypes.CDLL(name), ctypes.c_void_p, round(_SPEEX_BLOCK_S * rate)
    library.speex_echo_state_init_mc.restype = pointer
    library.speex_echo_state_destroy.argtypes = [pointer]
    library.speex_echo_ctl.argtypes = [pointer, ctypes.c_int, pointer]
    library.speex_echo_cancellation.argtypes = [pointer] * 4
    state = library.speex_echo_state_init_mc(size, size * _SPEEX_TAIL_BLOCKS, mics, speakers)
    library.speex_echo_ctl(state, _SPEEX_ECHO_SET_SAMPLING_RATE, ctypes.pointer(ctypes.c_int(rate)))

    def step(mic, ref):
        out = np.empty_like(mic)
        library.speex_echo_cancellation(state, mic.ctypes.data, ref.ctypes.data, out.ctypes.data)
        return out

    weakref.finalize(step, library.speex_echo_state_destroy, state)
    return step, size


def aec3(rate, mics, speakers):
    from livekit import rtc

    module, size = rtc.AudioProcessingModule(echo_cancellation=True), rate // 100

    def step(mic, ref):
        module.process_reverse_stream(rtc.AudioFrame(bytearray(ref), rate, speakers, size))
        heard = rtc.AudioFrame(bytearray(mic), rate, mics, size)
        module.process_stream(heard)
        return np.frombuffer(heard.data, np.int16).reshape(size, mics)

    return step, size
