from simulator.wording.units import *  # noqa: F403
