# GAB and REDDIT with MiniLM: the ARLHAD paper's seven methods and ours, which was designed on neither.
output_dir: outputs/runs/study
jobs: 2
parameters:
  evaluate_on: stormfront,gab,reddit,hatecheck,appended
grid:
  dataset: [reddit, gab]
stages:
  # One seed of every method.
  - notebook: 03_arlhad
  - notebook: 02_baselines
  - notebook: 09_offset
  - notebook: 02_baselines
    parameters: {evaluate_on: hatecheck}
    grid:
      method: [ldam, rw-mask, rw-remove, ldam-mask, ldam-remove]
  # Two more of ARLHAD, RW and ours.
  - {notebook: 03_arlhad, grid: {seed: [1, 2]}}
  - {notebook: 02_baselines, grid: {seed: [1, 2]}}
  - {notebook: 09_offset, grid: {seed: [1, 2]}}
