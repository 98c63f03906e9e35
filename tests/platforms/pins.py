"""Read a file of pinned versions."""


def read_pins(file):
    lines = file.read_text("utf-8").splitlines()
    return dict(line.split("==") for line in lines if "==" in line)
