"""The canceller where users already are: a sound card, Pipecat and LiveKit."""
