# Stormfront in ten folds with MiniLM, so that each of its 1,192 hateful texts is tested once.
output_dir: outputs/runs/study
jobs: 2
parameters:
  long_texts: cut # as in the papers
  dataset: stormfront
  folds: 10
grid:
  fold: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
stages:
  - notebook: 03_arlhad
  - notebook: 02_baselines
    grid:
      method: [rw, rw-mask, ldam]
  - notebook: 09_offset
    grid:
      method: [offset, offset-off]
