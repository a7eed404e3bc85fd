"""Running a function over many inputs."""
