# The ARLHAD paper's other five baselines on Stormfront, with MiniLM: five seeds of each.
output_dir: outputs/runs/study # shared with offset.yml, which has RW and ARLHAD
jobs: 2
parameters:
  long_texts: cut # as in the papers
  dataset: stormfront
  evaluate_on: hatecheck
grid:
  seed: [0, 1, 2, 3, 4]
stages:
  - notebook: 02_baselines
    grid:
      method: [rw-mask, rw-remove, ldam, ldam-mask, ldam-remove]
