from jupyter_spawnsafe.runtime.process.cell_sources import name_cells as name_cells
