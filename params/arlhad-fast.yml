# Does the fast ARLHAD keep the quality of the paper's? Five seeds of each, with MiniLM.
output_dir: outputs/runs/stormfront # shared with stormfront.yml, whose run of ARLHAD is one of these
jobs: 2
parameters:
  long_texts: cut # as in the papers
  dataset: stormfront
grid:
  method: [arlhad, arlhad-fast]
  seed: [0, 1, 2, 3, 4]
stages:
  - notebook: 03_arlhad
