"""The parts of `verify`: a scratch folder, the two kinds of run, and the comparison."""
