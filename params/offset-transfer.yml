# Our method, unchanged, on two corpora that played no part in its design. MiniLM and one seed.
output_dir: outputs/runs/study
jobs: 2
parameters:
  evaluate_on: stormfront,gab,reddit,hatecheck,appended
grid:
  dataset: [reddit, gab]
stages:
  - notebook: 02_baselines
  - notebook: 09_offset
