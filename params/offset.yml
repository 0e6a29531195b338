# Our method against RW and ARLHAD on Stormfront, with MiniLM: five seeds of each.
# Its settings are the defaults. docs/offset.md says how they were chosen.
output_dir: outputs/runs/study
jobs: 2
parameters:
  long_texts: cut # as in the papers
  dataset: stormfront
  evaluate_on: stormfront,gab,reddit,hatecheck,appended
grid:
  seed: [0, 1, 2, 3, 4]
stages:
  - notebook: 03_arlhad
  - notebook: 02_baselines
  - notebook: 09_offset
