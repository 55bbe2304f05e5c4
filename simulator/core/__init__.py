"""One conversation under one strategy. A driver supplies the time, the bill and what arrives."""
