"""Defaults that the library and the command's help both show."""

TAIL_S = 0.25
STRENGTH = 1.0
METHOD = "kalman"
IDENTIFY_METHOD = "fdkf"
IDENTIFY_TAIL_S = 0.125
CROSSTALK_REGULARISATION = 1e-3
