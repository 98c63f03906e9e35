- id: spawnsafe
  name: spawnsafe
  description: Report what will fail or differ when workers are spawned instead of forked
  entry: jupyter-spawnsafe check --force-exclude
  language: python
  files: \.(ipynb|py)$
  # It uses every core itself, and reports a module that several notebooks share once.
  require_serial: true
