"""What every kernel stands on: the compiler settings and the vector type."""
