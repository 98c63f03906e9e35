- id: spawnsafe
  name: spawnsafe
  description: Report what will fail or differ when workers are spawned instead of forked
  entry: jupyter-spawnsafe check --force-exclude
  language: python
  files: \.(ipynb|py)$
  # It uses every core itself, and reports a module that several notebooks share once.
  require_serial: true
- id: spawnsafe-fix
  name: spawnsafe fix
  description: Repair Python files in place, so that they work when workers are spawned instead of forked
  entry: jupyter-spawnsafe fix --force-exclude
  language: python
  files: \.py$
  # Files of one project are analysed together, and must not change under another run.
  require_serial: true
