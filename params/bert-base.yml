# The Stormfront column of the ARLHAD paper's Table 2 with its own model and settings, and our method. For a GPU.
# The learning rate is the paper's 2e-5, and for the offset its usual 2.5 times that.
output_dir: outputs/runs/study
jobs: 4
parameters:
  long_texts: cut # as in the papers
  dataset: stormfront
  model: google-bert/bert-base-uncased
  epochs: 10
  batch_size: 64
  evaluate_on: hatecheck,appended
grid:
  seed: [0, 1, 2, 3, 4]
stages:
  - notebook: 03_arlhad
  - notebook: 09_offset
  - notebook: 02_baselines
    grid:
      method: [rw, ldam]
  - notebook: 02_baselines
    grid:
      method: [rw-mask, rw-remove, ldam-mask, ldam-remove]
