# GAB and REDDIT with MiniLM: the ARLHAD paper's seven methods and ours, which was designed on neither.
output_dir: outputs/runs/study
jobs: 2
parameters:
  long_texts: cut # as in the papers
  evaluate_on: stormfront,gab,reddit,hatecheck,appended
grid:
  dataset: [reddit, gab]
  seed: [0, 1, 2]
stages:
  - notebook: 03_arlhad
  - notebook: 02_baselines
  - notebook: 09_offset
  - notebook: 02_baselines
    parameters: {evaluate_on: hatecheck}
    grid:
      method: [ldam, rw-mask, rw-remove, ldam-mask, ldam-remove]
