# The ARLHAD paper's seven methods on the real Stormfront, at a laptop's size:
# MiniLM for three epochs and one seed, where the paper has BERT-base, ten epochs and five seeds.
jobs: 2
parameters:
  long_texts: cut # as in the papers
  dataset: stormfront
  model: sentence-transformers/all-MiniLM-L6-v2
  epochs: 3
grid:
  seed: [0]
stages:
  - notebook: 03_arlhad
  - notebook: 02_baselines
    grid:
      method: [rw, rw-mask, rw-remove, ldam, ldam-mask, ldam-remove]
