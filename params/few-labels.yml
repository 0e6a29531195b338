# Stormfront's labels, from a few to all, from scratch and from the detector of params/general.yml. For a GPU.
jobs: 3
stages:
  - notebook: 12_few_labels
    parameters: {sizes: [250, 500, 1000, 2500, all], model: FacebookAI/roberta-base}
    grid: {seeds: [0, 1, 2]}
