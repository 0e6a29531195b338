# Four methods on a synthetic corpus, in a minute or two on two cores. Only the model is downloaded.
jobs: 2
parameters:
  dataset: planted-shifted # its planted words give hate away in training, and not in the test
  epochs: 2
  batch_size: 32 # the corpus is small, and needs more steps than 64 would give
stages:
  - notebook: 03_arlhad # first, since it takes twice as long as the others
  - notebook: 02_baselines
    grid:
      method: [rw, rw-mask]
  - notebook: 09_offset
