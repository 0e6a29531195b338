# ARLHAD, RW and our method on Stormfront with the paper's model and settings, but two epochs of its ten.
# The learning rate is the paper's 2e-5, and for the offset its usual 2.5 times that.
output_dir: outputs/runs/study
jobs: 2
parameters:
  dataset: stormfront
  model: google-bert/bert-base-uncased
  epochs: 2
  batch_size: 64
  evaluate_on: hatecheck
stages:
  - notebook: 03_arlhad
  - notebook: 02_baselines
  - notebook: 09_offset
