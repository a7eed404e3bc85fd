"""Defaults that the library and the command's help both show."""

TAIL_S = 0.25
# A worn array is close to its loudspeakers, and a short filter learns sooner in double talk.
ARRAY_TAIL_S = 0.1
STRENGTH = 1.0
METHOD = "kalman"
IDENTIFY_METHOD = "fdkf"
IDENTIFY_TAIL_S = 0.125
CROSSTALK_REGULARISATION = 1e-3
